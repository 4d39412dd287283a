package count

import (
	"context"

	"github.com/limiter/limiter/internal/limits"
	"github.com/limiter/limiter/storage"
)

// takeAll takes from several limits. They are separate keys in the store, so what
// was taken is given back if one of them refuses.
func (c *Counter) takeAll(ctx context.Context, d *Decision) {
	parts := d.inOrder()
	if c.connection != nil {
		busy := &c.busy[d.Parts[0].Slot%uint64(len(c.busy))]
		others := busy.Add(1) - 1
		defer busy.Add(-1)
		if c.likelyToFit(d, int64(others)) && c.takeAtOnce(ctx, d, parts) {
			return
		}
	}
	for i, p := range parts {
		c.apply(ctx, d, p)
		if p.Fits {
			continue
		}
		rest := parts[i+1:]
		for _, p := range rest {
			p.Op.Kind = storage.Peek // for the longest wait
		}
		c.applyAll(ctx, d, rest)
		c.undo(d, parts[:i])
		return
	}
}

// likelyToFit reports whether the last known counts leave room for d, with plenty
// to spare for any other requests that are under way. Taking from all limits at
// once then disturbs nobody.
func (c *Counter) likelyToFit(d *Decision, others int64) bool {
	const spare = 64
	for i := 0; len(d.Parts) > 1 && i < len(d.Parts); i++ {
		p := &d.Parts[i]
		if c.ledger.Left(&p.Hit)/(1+spare*others) < p.Op.Cost {
			return false
		}
	}
	return true
}

// takeAtOnce takes in one round trip, and reports whether that settled it. If not,
// two requests may each have taken the last of one limit, and must go in order.
func (c *Counter) takeAtOnce(ctx context.Context, d *Decision, parts []*Part) (settled bool) {
	c.applyAll(ctx, d, parts)
	if d.allFit() {
		return true
	}
	took := c.undo(d, parts)
	guard := d.guard()
	return !took || len(d.Parts) == 1 || d.Err != nil || guard != nil && !guard.Fits
}

// undo gives back what parts took, and reports whether that was anything.
func (c *Counter) undo(d *Decision, parts []*Part) bool {
	var space [limits.Most]*Part
	refunds := space[:0]
	for _, p := range parts {
		if p.holds() && p.Op.Cost > 0 {
			refunds = append(refunds, p.refund(p.Op.Cost, d.Now))
		}
	}
	c.adjust(context.Background(), refunds)
	for _, p := range parts {
		if p.holds() && p.Op.Cost > 0 {
			p.Result.Remaining, p.Result.State = p.later.Result.Remaining, p.later.Result.State
		}
	}
	return len(refunds) > 0
}
