package counting

import (
	"context"
	"math"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/watch"
	"github.com/limiter/limiter/storage"
)

// Listing is a limiter as dashboards see it: a watch.Limiter.
type Listing struct {
	*Limiter
	Kind keys.Kind
}

// Settings returns the part of a Description that is known before the limiter is open.
func (l Listing) Settings() watch.Description {
	d := watch.Description{
		Site: l.Name, Name: l.Name, CountsBy: l.Kind.Label,
		Varies: l.chosenByCallback(), Off: l.Plan.Off, DryRun: l.options.DryRun, Policy: l.options.OnStorageError,
	}
	for i := range l.Plan.Defaults {
		d.Limits = append(d.Limits, limits.Public(&l.Plan.Defaults[i]))
	}
	return d
}

func (l Listing) chosenByCallback() bool { return l.options.Chooses && !l.Plan.Overrides }

// Describe needs a limiter that is open.
func (l Listing) Describe() watch.Description {
	d := l.Settings()
	d.Store = l.store.Describe()
	return d
}

// Locate has nothing to do without routes.
func (Listing) Locate(any) {}

// Keys returns the keys that an operator's text may stand for.
func (l Listing) Keys(text string) []core.Key { return l.Kind.Find(text) }

// Standing is Inspect, but a store that fails is an error under every policy.
func (l Listing) Standing(ctx context.Context, key core.Key, given []core.Limit) (watch.Standing, error) {
	standing := watch.Standing{PlanUnknown: len(given) == 0 && l.chosenByCallback()}
	if standing.PlanUnknown {
		given = []core.Limit{{Max: limits.Unlimited}}
	}
	d := NewDecision()
	defer d.Free()
	if limited, err := l.prepare(ctx, d, storage.Peek, key, 1, given); !limited {
		return standing, err
	}
	if err := l.decideWithin(ctx, d); err != nil {
		return standing, err
	}
	if d.Err != nil {
		return standing, d.Err
	}
	standing.BlockedFor = time.Duration(max(d.Record.BlockedUntil, d.Record.LockedUntil, d.Op.At)-d.Op.At) * time.Microsecond
	if standing.PlanUnknown {
		d.Op.Limits = limitsIn(&d.Record, d.Op.At)
		d.Record.Apply(&d.Op, &d.Result)
	}
	for i := range d.Result.Usages {
		if u := &d.Result.Usages[i]; u.Limit.Algorithm != storage.Unlimited {
			use := watch.Use{Limit: limits.Public(u.Limit)}
			d.summarizeOne(&use.Result, u)
			standing.Limits = append(standing.Limits, use)
		}
	}
	return standing, nil
}

// limitsIn returns a limit for each count that has not ended.
func limitsIn(record *storage.Record, now int64) (found []storage.Limit) {
	for i := range record.Counts {
		c := &record.Counts[i]
		limit, known := c.Limit()
		if !known {
			limit = likely(c)
		}
		if c.Ends() > now {
			found = append(found, limit)
		}
	}
	return found
}

// likely returns a limit that reads c right, and has room to spare.
func likely(c *storage.Count) storage.Limit {
	const day = int64(24 * time.Hour / time.Microsecond)
	span := time.Duration(c.Span) * time.Microsecond
	limit := storage.Limit{ID: c.ID, Algorithm: c.Algorithm, Max: math.MaxInt32, Window: max(span.Truncate(time.Millisecond).Microseconds(), 1)}
	switch c.Algorithm {
	case storage.Bucket:
		limit.Max, limit.Burst = max(int64(c.Used), 1), math.MaxInt32
	case storage.Calendar:
		limit.Period = core.Day
		for _, days := range []int64{2, 8, 32} {
			if c.Span > days*day {
				limit.Period++
			}
		}
	}
	return limit
}

// Reset clears a key's record.
func (l Listing) Reset(ctx context.Context, key core.Key) error {
	return l.ForKey(ctx, storage.Reset, key, nil, new(core.Result))
}

// Ping peeks at a key that no request has.
func (l Listing) Ping(ctx context.Context) bool {
	_, err := l.Standing(ctx, keys.Route("PING", "dashboard"), nil)
	return err == nil
}
