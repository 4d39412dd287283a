package count

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/storage"
)

// spreadBlock makes a block, wherever it is kept, show in each of the key's limits.
func (d *Decision) spreadBlock() {
	var wait int64
	for i := range d.parts {
		if p := &d.parts[i]; !p.Fits {
			wait = max(wait, p.Result.State.BlockedUntil()-p.Op.Now)
		}
	}
	if wait == 0 {
		return
	}
	d.Blocked = true
	for i := range d.Parts {
		p := &d.Parts[i]
		p.Result.Remaining, p.Result.RetryIn = 0, max(p.Result.RetryIn, wait)
		p.Fits = false
		p.Source = min(p.Source, FromFallback)
	}
}

// lockOut follows a refusal. The lockout lasts at least as long as the wait, so
// that a client which comes back too early does not take the next step.
func (c *Counter) lockOut(ctx context.Context, d *Decision) {
	guard := d.guard()
	if d.Blocked || d.Lead.Fits || !d.Lead.HasFigures() {
		return
	}
	step := c.Lockout[min(guard.Result.State.Count, int64(len(c.Lockout)-1))]
	guard.Op.Kind, guard.Op.Cost = storage.Block, 1
	guard.Op.Charged = d.Now + max(step.Milliseconds(), d.Lead.Result.RetryIn)
	c.apply(context.WithoutCancel(ctx), d, guard)
	d.conclude()
}

// Block refuses key for the given time. If the store fails, it holds in this
// process at once, and is written to the store later.
func (c *Counter) Block(ctx context.Context, key []byte, length time.Duration) error {
	if c.Guard == nil {
		return fmt.Errorf("an IncrementFunc cannot block a key: %w", errors.ErrUnsupported)
	}
	c.mayBlock.Store(true)
	d := NewDecision()
	defer d.Free()
	c.Prepare(d, storage.Block, key, []limits.Rule{*c.Guard}, 0)
	p := &d.Parts[0]
	p.Op.Charged = d.Now + (length + time.Millisecond - 1).Milliseconds()
	c.apply(ctx, d, p)
	return d.Err
}
