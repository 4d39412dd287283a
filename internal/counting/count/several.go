package count

import (
	"context"

	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/storage"
)

// mostTries bounds the races that one request can lose.
const mostTries = 8

// takeAll takes from several limits. They are separate keys in the store, so what
// was taken is given back if one of them refuses.
//
// Two requests can each take the last of one limit, and be refused by the other's.
// So a refusal stands only if it is seen while the request holds nothing.
func (c *Counter) takeAll(ctx context.Context, d *Decision) {
	parts := d.inOrder()
	atOnce := false
	if c.connection != nil {
		busy := &c.busy[d.Parts[0].Slot%uint64(len(c.busy))]
		atOnce = c.likelyToFit(d, int64(busy.Add(1)))
		defer busy.Add(-1)
	}
	for try := 1; ; try++ {
		if atOnce {
			c.applyAll(ctx, d, parts)
		} else {
			c.takeInOrder(ctx, d, parts)
		}
		if d.allFit() || !c.undo(d, parts) || try == mostTries || !c.hasRoomAgain(ctx, d) {
			return
		}
		atOnce = false
		for i := range d.Parts {
			d.Parts[i].Op.Kind = storage.Take
		}
	}
}

// likelyToFit reports whether the last known counts leave room for the takes that
// are under way, of which d is one. If not, most would only be given back.
func (c *Counter) likelyToFit(d *Decision, takes int64) bool {
	for i := 0; len(d.Parts) > 1 && i < len(d.Parts); i++ {
		p := &d.Parts[i]
		if c.ledger.Left(&p.Hit)/takes < p.Op.Cost {
			return false
		}
	}
	return true
}

// takeInOrder stops taking at the first refusal.
func (c *Counter) takeInOrder(ctx context.Context, d *Decision, parts []*Part) {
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
		return
	}
}

// hasRoomAgain reports whether the limits that refused d would now admit it. Where
// every request takes in order, as in process, they never have to be asked.
func (c *Counter) hasRoomAgain(ctx context.Context, d *Decision) bool {
	if guard := d.guard(); c.connection == nil || d.Err != nil || guard != nil && !guard.Fits {
		return false
	}
	var space [limits.Most]*Part
	peeks := space[:0]
	for i := range d.Parts {
		if p := &d.Parts[i]; !p.Fits {
			peek := p.following()
			peek.SetKey(&p.Hit)
			peek.Op = p.Op
			peek.Op.Kind = storage.Peek
			peeks = append(peeks, peek)
		}
	}
	round := c.askAll(ctx, peeks)
	defer round.Free()
	for i := range round.Answers {
		answer := &round.Answers[i]
		if answer.Err != nil && ctx.Err() == nil {
			c.reportFailure(answer, storage.Peek)
		}
		if answer.Err != nil || !answer.Allowed {
			return false
		}
	}
	return true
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
