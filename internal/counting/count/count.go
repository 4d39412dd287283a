package count

import (
	"context"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
)

// Count carries out d, and gives it its outcome. A take uses all of the key's
// limits, or none. If ctx ends first, d has that error.
func (c *Counter) Count(ctx context.Context, d *Decision) {
	c.Try(ctx, d, c.Lockout != nil)
}

// Try is Count for a caller that says whether a refusal locks the key out.
func (c *Counter) Try(ctx context.Context, d *Decision, locksOut bool) {
	switch {
	case c.refusals != nil && c.refusals.recall(d):
		d.conclude()
		return
	case len(d.parts) == 1:
		p := &d.parts[0]
		c.apply(ctx, d, p)
		if p.Fits && d.Kind == storage.Take && !d.wantsSlots { // as most requests do
			d.Lead, d.Outcome = p, core.Admitted
			return
		}
	case d.Kind == storage.Take:
		c.takeAll(ctx, d)
	default:
		c.applyAll(ctx, d, d.inOrder())
	}
	d.conclude()
	switch {
	case !d.took():
		if locksOut && d.Kind == storage.Take {
			c.lockOut(ctx, d)
		}
		if c.refusals != nil {
			c.refusals.note(d)
		}
	case d.wantsSlots:
		c.holdSlots(d)
	}
}

// conclude gives d its outcome.
func (d *Decision) conclude() {
	fits := d.allFit()
	if !fits && d.Counter.mayBlock.Load() {
		d.spreadBlock()
	}
	d.findLead()
	switch {
	case fits:
		d.Outcome = core.Admitted
	case d.Counter.DryRun:
		d.Outcome = core.WouldRefuse
	case d.Lead.HasFigures() && !d.Lead.Fits:
		d.Outcome = core.Refused
	default:
		d.Outcome = core.Unavailable
	}
}

func (d *Decision) allFit() bool {
	for i := range d.parts {
		if !d.parts[i].Fits {
			return false
		}
	}
	return true
}
