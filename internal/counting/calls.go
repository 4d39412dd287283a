package counting

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/text"
	"github.com/limiter/limiter/internal/watch"
	"github.com/limiter/limiter/storage"
)

// The calls outside HTTP. Package standalone documents them.

var (
	errNoDefault = errors.New("limiter: this limiter's limits come from a callback, so pass those that apply to the key")
	errNoRelease = errors.New("limiter: a limit on requests in flight needs Reserve, whose Hold frees the slot")
)

func bytesOf(key core.Key) []byte { return text.Bytes(keyhash.Key(key).Bytes()) }

// prepareCall checks the arguments of a call, and prepares d. It reports whether there is a step to make.
func (l *Limiter) prepareCall(ctx context.Context, d *Decision, kind storage.Kind, key core.Key, cost int, given []core.Limit) (bool, error) {
	switch err := ctx.Err(); {
	case key == core.Key{}:
		return false, core.ErrNoKey
	case err != nil || l.Plan.Off:
		return false, err
	case cost < 0:
		return false, negativeCost(cost)
	case len(given) > limits.Most:
		return false, fmt.Errorf("limiter: give at most %d limits", limits.Most)
	}
	chosen := l.Plan.Defaults
	if len(given) > 0 {
		chosen = l.Plan.Choose(given, &d.Limits, l.Name)
	}
	if chosen == nil && kind <= storage.Peek {
		return false, errNoDefault
	}
	if chosen == nil {
		chosen = limits.None
	}
	l.Prepare(d, kind, bytesOf(key), chosen, cost)
	return true, nil
}

// Carry decides d, and writes what the caller is told.
func (l *Limiter) Carry(ctx context.Context, d *Decision, res *core.Result) error {
	if err := l.decideWithin(ctx, d); err != nil {
		return err
	}
	return l.finish(ctx, d, res)
}

func (l *Limiter) finish(ctx context.Context, d *Decision, res *core.Result) error {
	kind := d.Op.Kind
	if d.Err != nil && kind != storage.Take && errors.Is(d.Err, errors.ErrUnsupported) {
		return d.Err
	}
	if kind == storage.Take && l.Observer != nil {
		l.observeCall(ctx, d)
	}
	d.Summarize(res)
	if d.Err != nil && (kind > storage.Peek || d.Outcome == core.Unavailable) {
		return fmt.Errorf("limiter %q: %w", l.Name, d.Err)
	}
	return nil
}

// Counted reports whether there is anything to tell of d. There is not if it was Unlimited, and passed.
func (d *Decision) Counted() bool { return !d.Result.Allowed || !d.Unlimited() }

// unlimited is the answer when prepareCall has found nothing to do.
func unlimited(res *core.Result, err error) error {
	if err == nil {
		*res = NoLimit
	}
	return err
}

// ForKey takes from, peeks at, unblocks or resets a key. res starts as the zero Result.
func (l *Limiter) ForKey(ctx context.Context, kind storage.Kind, key core.Key, given []core.Limit, res *core.Result) error {
	d := NewDecision()
	defer d.Free()
	if limited, err := l.prepareCall(ctx, d, kind, key, 1, given); !limited {
		return unlimited(res, err)
	}
	if kind == storage.Take && d.wantsSlots() {
		return errNoRelease
	}
	return l.Carry(ctx, d, res)
}

// Reserve takes cost from a key. res starts as the zero Result.
func (l *Limiter) Reserve(ctx context.Context, key core.Key, cost int, given []core.Limit, res *core.Result) (*Hold, error) {
	d := NewDecision()
	defer d.Free()
	if limited, err := l.prepareCall(ctx, d, storage.Take, key, cost, given); !limited {
		return nil, unlimited(res, err)
	}
	if err := l.Carry(ctx, d, res); err != nil {
		return nil, err
	}
	return d.Share(), nil
}

// Inspect peeks at each of a key's limits.
func (l *Limiter) Inspect(ctx context.Context, key core.Key, given []core.Limit) ([]core.Result, error) {
	d := NewDecision()
	defer d.Free()
	if limited, err := l.prepareCall(ctx, d, storage.Peek, key, 1, given); !limited {
		return nil, err
	}
	if err := l.Carry(ctx, d, new(core.Result)); err != nil || !d.Counted() {
		return nil, err
	}
	results := make([]core.Result, len(d.Result.Usages))
	for i := range results {
		d.summarizeOne(&results[i], &d.Result.Usages[i])
	}
	return results, nil
}

// Block refuses a key for a time.
func (l *Limiter) Block(ctx context.Context, key core.Key, length time.Duration) error {
	d := NewDecision()
	defer d.Free()
	switch limited, err := l.prepareCall(ctx, d, storage.Block, key, 1, nil); {
	case err != nil:
		return err
	case !limits.ValidWindow(length):
		return fmt.Errorf("limiter: cannot block for %v: give a duration from a millisecond to 100 years, such as 15*time.Minute", length)
	case !limited:
		return fmt.Errorf("limiter %q is off, so it cannot block a key", l.Name)
	case l.store.OnlyIncrements():
		return fmt.Errorf("limiter %q: an IncrementFunc cannot block a key: %w", l.Name, errors.ErrUnsupported)
	}
	return l.block(ctx, d, watch.Block{Length: length})
}

// block carries out d, and tells the dashboards unless a longer block was running.
func (l *Limiter) block(ctx context.Context, d *Decision, block watch.Block) error {
	hash := core.KeyHash(d.Hash) // d is not ours if ctx ends
	d.Op.Penalty.BlockedUntil = clock.Now() + block.Length.Microseconds()
	err := l.Carry(ctx, d, new(core.Result))
	if err != nil || d.Record.BlockedUntil == d.Op.Penalty.BlockedUntil {
		for _, tap := range l.Observer.Taps() {
			tap.Blocked(hash, block, err != nil)
		}
	}
	return err
}

// Grant raises one of a key's limits until its window or period ends.
func (l *Limiter) Grant(ctx context.Context, key core.Key, amount int, limit core.Limit) error {
	granted, mistake := l.Plan.Exactly(limit, l.options.givesAllLimits())
	switch {
	case amount <= 0:
		return fmt.Errorf("limiter: cannot grant %d: give an amount above 0", amount)
	case limit.Max == limits.Unlimited || limit.Burst > 0 || limit.InFlight:
		return errors.New("limiter: a grant lasts until a window or a period ends, so it cannot raise a bucket, InFlight or Unlimited. Give that key a larger Limit")
	case mistake != nil:
		return fmt.Errorf("limiter %q: %w", l.Name, mistake)
	case l.Plan.Off:
		return fmt.Errorf("limiter %q is off, so it has no limit to raise", l.Name)
	case l.store.OnlyIncrements():
		return fmt.Errorf("limiter %q: an IncrementFunc cannot keep a grant: %w", l.Name, errors.ErrUnsupported)
	}
	d := NewDecision()
	defer d.Free()
	if _, err := l.prepareCall(ctx, d, storage.Grant, key, 0, nil); err != nil {
		return err
	}
	d.Op.Limits, d.Op.Changes = granted, []storage.Change{{Limit: &granted[0], Amount: min(int64(amount), storage.MaxCount)}}
	return l.Carry(ctx, d, new(core.Result))
}

// HashOf returns the hash that events show for a key: the zero one if the limiter is off.
func (l *Limiter) HashOf(key core.Key, given []core.Limit) (core.KeyHash, error) {
	d := NewDecision()
	defer d.Free()
	if limited, err := l.prepareCall(context.Background(), d, storage.Reset, key, 1, given); !limited {
		return core.KeyHash{}, err
	}
	return core.KeyHash(d.Hash), nil
}
