package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/text"
	"github.com/limiter/limiter/storage"
)

// The calls outside HTTP. The front ends document them.

var (
	noLimit = core.Result{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt}

	errNoDefault = errors.New("limiter: this limiter's limits come from a callback, so pass those that apply to the key")
	errNoRelease = errors.New("limiter: a limit on requests in flight needs Reserve, whose Hold frees the slot")
)

func bytesOf(key core.Key) []byte { return text.Bytes(keyhash.Key(key).Bytes()) }

func usable(ctx context.Context, key core.Key) error {
	if key == (core.Key{}) {
		return core.ErrNoKey
	}
	return ctx.Err()
}

// prepare readies d for a call, and reports whether any limit applies.
func (l *Limiter[C]) prepare(ctx context.Context, d *count.Decision, kind storage.Kind, key core.Key, cost int, given []core.Limit) (bool, error) {
	switch err := usable(ctx, key); {
	case err != nil || l.plan.Off:
		return false, err
	case cost < 0:
		return false, count.NegativeCost(cost)
	case len(given) > limits.Most:
		return false, fmt.Errorf("limiter: give at most %d limits", limits.Most)
	case len(given) == 0 && l.plan.Defaults == nil:
		return false, errNoDefault
	}
	rules := l.plan.Choose(given, &d.Rules, l.style.Name)
	if len(rules) > 0 {
		l.counter.Prepare(d, kind, bytesOf(key), rules, cost)
	}
	return len(rules) > 0, nil
}

// finish reports d, which has been counted, and writes what the caller is told.
func (l *Limiter[C]) finish(ctx context.Context, d *count.Decision, res *core.Result) error {
	if d.Err != nil && hasNoAnswer(ctx, d) {
		*res = core.Result{}
		return d.Err
	}
	shown := answer.Decision{Style: &l.style, Decision: d}
	if d.Kind == storage.Take && l.counting.Observer != nil {
		l.observeCall(ctx, shown)
	}
	shown.Summarize(res)
	if d.Err != nil && (d.Kind == storage.Reset || d.Outcome == core.Unavailable) {
		return fmt.Errorf("limiter %q: %w", l.style.Name, d.Err)
	}
	return nil
}

// hasNoAnswer reports whether d's error is one that the policy does not cover.
func hasNoAnswer(ctx context.Context, d *count.Decision) bool {
	gaveUp := errors.Is(d.Err, ctx.Err()) && d.Outcome != core.Admitted
	return gaveUp || d.Kind != storage.Take && errors.Is(d.Err, errors.ErrUnsupported)
}

// unlimited is the answer when prepare has found nothing to count.
func unlimited(res *core.Result, err error) error {
	if err == nil {
		*res = noLimit
	}
	return err
}

// ForKey takes from, peeks at or resets a key. res starts as the zero Result.
func (l *Limiter[C]) ForKey(ctx context.Context, kind storage.Kind, key core.Key, given []core.Limit, res *core.Result) error {
	if kind == storage.Reset && len(given) == 0 {
		return l.resetAll(ctx, key, res)
	}
	d := count.NewDecision()
	defer d.Free()
	if limited, err := l.prepare(ctx, d, kind, key, 1, given); !limited {
		return unlimited(res, err)
	}
	if d.WantsSlots() && kind == storage.Take {
		return errNoRelease
	}
	l.counter.Count(ctx, d)
	return l.finish(ctx, d, res)
}

// resetAll clears every counter that the limiter has used. Its Result is for the Config's limits.
func (l *Limiter[C]) resetAll(ctx context.Context, key core.Key, res *core.Result) error {
	if err := usable(ctx, key); err != nil || l.plan.Off {
		return unlimited(res, err)
	}
	d := count.NewDecision()
	defer d.Free()
	reset := func(rules []limits.Rule) error {
		l.counter.Prepare(d, storage.Reset, bytesOf(key), rules, 1)
		l.counter.Count(ctx, d)
		return l.finish(ctx, d, res)
	}
	usual := l.plan.Usual(l.style.Name)
	if used := l.plan.Used(); len(used) > len(usual) {
		if err := reset(used); err != nil {
			return err
		}
	}
	return reset(usual)
}

// Reserve takes cost from a key. res starts as the zero Result.
func (l *Limiter[C]) Reserve(ctx context.Context, key core.Key, cost int, given []core.Limit, res *core.Result) (count.Hold, error) {
	d := count.NewDecision()
	if limited, err := l.prepare(ctx, d, storage.Take, key, cost, given); !limited {
		d.Free()
		return count.Hold{}, unlimited(res, err)
	}
	l.counter.Count(ctx, d)
	err := l.finish(ctx, d, res)
	return d.HandOver(), err
}

// Wait takes cost from a key, when its turn comes.
func (l *Limiter[C]) Wait(ctx context.Context, key core.Key, cost int, given []core.Limit) error {
	d := count.NewDecision()
	defer d.Free()
	if limited, err := l.prepare(ctx, d, storage.Take, key, cost, given); !limited {
		return err
	}
	if d.WantsSlots() {
		return errNoRelease
	}
	for i := range d.Parts {
		if size := d.Parts[i].Rule.Size(); (size == 0 || int64(cost) > size) && !l.counting.DryRun {
			return fmt.Errorf("limiter %q: a cost of %d can never fit a limit of %d", l.style.Name, cost, size)
		}
	}
	if err := l.waiters.Wait(ctx, d, cost); err != nil {
		return err
	}
	return l.finish(ctx, d, new(core.Result))
}

// Inspect peeks at each of a key's limits.
func (l *Limiter[C]) Inspect(ctx context.Context, key core.Key, given []core.Limit) ([]core.Result, error) {
	d := count.NewDecision()
	defer d.Free()
	if limited, err := l.prepare(ctx, d, storage.Peek, key, 1, given); !limited {
		return nil, err
	}
	l.counter.Count(ctx, d)
	if err := l.finish(ctx, d, new(core.Result)); err != nil {
		return nil, err
	}
	results := make([]core.Result, len(d.Parts))
	for i := range d.Parts {
		answer.Decision{Style: &l.style, Decision: d}.SummarizePart(&results[i], &d.Parts[i])
	}
	return results, nil
}

// Block refuses a key for a time.
func (l *Limiter[C]) Block(ctx context.Context, key core.Key, length time.Duration) error {
	switch err := usable(ctx, key); {
	case err != nil:
		return err
	case !limits.ValidWindow(length):
		return fmt.Errorf("limiter: cannot block for %v: give a duration from a millisecond to 100 years, such as 15*time.Minute", length)
	case l.plan.Off:
		return fmt.Errorf("limiter %q is off, so it cannot block a key", l.style.Name)
	}
	if err := l.counter.Block(ctx, bytesOf(key), length); err != nil {
		return fmt.Errorf("limiter %q: %w", l.style.Name, err)
	}
	return nil
}
