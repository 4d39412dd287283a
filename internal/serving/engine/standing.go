package engine

import (
	"context"
	"math"
	"slices"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/watch"
	"github.com/limiter/limiter/storage"
)

// What a dashboard asks a limiter about one key.

// HashOf returns the hash that events show for a key: the zero one if it is not counted.
func (l *Limiter[C]) HashOf(key core.Key, given []core.Limit) (core.KeyHash, error) {
	d := count.NewDecision()
	defer d.Free()
	if limited, err := l.prepare(context.Background(), d, storage.Peek, key, 1, given); !limited {
		return core.KeyHash{}, err
	}
	return core.KeyHash(d.Parts[0].Hash), nil
}

// Standing is Inspect, but a store that fails is an error under every policy.
func (l *listing[C]) Standing(ctx context.Context, key core.Key, given []core.Limit) (watch.Standing, error) {
	standing := watch.Standing{PlanUnknown: len(given) == 0 && l.chosenByCallback()}
	d := count.NewDecision()
	defer d.Free()
	if standing.PlanUnknown {
		l.counter.Prepare(d, storage.Peek, bytesOf(key), l.everyCounter(), 1)
	} else if limited, err := l.prepare(ctx, d, storage.Peek, key, 1, given); !limited {
		return standing, err
	}
	l.counter.Count(ctx, d)
	if d.Err != nil {
		return standing, d.Err
	}
	shown := answer.Decision{Style: &l.style, Decision: d}
	for i := range d.Parts {
		use := watch.Use{Limit: d.Parts[i].Rule.Limit}
		shown.SummarizePart(&use.Result, &d.Parts[i])
		standing.Limits = append(standing.Limits, use)
	}
	return standing, nil
}

// everyCounter returns a rule for each counter that the limiter is known to use.
// Their Max is raised, so that another plan's does not hide part of the count.
func (l *listing[C]) everyCounter() []limits.Rule {
	l.plan.Usual(l.style.Name) // which other instances may have used
	rules := slices.Clone(l.plan.Used())
	for i := range rules {
		if rules[i].Op.Burst == 0 {
			rules[i].Op.Max = math.MaxInt32
		}
	}
	return rules
}

// Unblock ends a block or a lockout, and clears the key's counts.
func (l *listing[C]) Unblock(ctx context.Context, key core.Key, given []core.Limit) error {
	if len(given) > 0 {
		if err := l.ForKey(ctx, storage.Reset, key, given, new(core.Result)); err != nil {
			return err
		}
	}
	return l.resetAll(ctx, key, new(core.Result))
}

// Ping peeks at a key that no request has.
func (l *listing[C]) Ping(ctx context.Context) bool {
	standing, err := l.Standing(ctx, keys.Route("PING", "dashboard"), nil)
	return err == nil && len(standing.Limits) > 0
}
