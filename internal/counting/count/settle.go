package count

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/storage"
)

// claim says what has become of the cost, or the slots, that a Decision took.
// Only one goroutine gets to change them, and only once.
type claim struct{ atomic.Int32 }

const (
	held     = iota
	changing // and nobody else may
	changed  // each Part's later has the new figures
	done
	renewing // of slots: the others must wait
)

func (c *claim) reopen() {
	if c.Load() != held { // cheaper than to store
		c.Store(held)
	}
}

func (d *Decision) took() bool { return d.Outcome == core.Admitted && d.Kind == storage.Take }

// following returns the Part for an operation that follows p.
func (p *Part) following() *Part {
	if p.later == nil {
		p.later = new(Part)
	}
	p.later.Rule = p.Rule
	return p.later
}

func (p *Part) refund(cost, now int64) *Part {
	refund := p.following()
	refund.SetRefund(&p.Hit, cost, now)
	return refund
}

// surcharge goes to the window that is open now. The one that took the estimate
// may have ended, and then the difference would be free.
func (c *Counter) surcharge(p *Part, cost, now int64) *Part {
	charge := p.following()
	charge.SetKey(&p.Hit)
	charge.setOp(storage.Charge, cost, now)
	c.setPeriod(charge)
	charge.Op.Charged = cmp.Or(charge.Op.Ends, now+charge.Op.Window)
	if charge.Op.Burst > 0 {
		charge.Op.Charged = now + storage.MaxBucket // none of it has been refilled
	}
	return charge
}

// setCost replaces the cost that d took, unless that has been done.
func (d *Decision) setCost(ctx context.Context, cost int64) bool {
	if !d.took() {
		return false
	}
	if !d.isChangedBy(cost) {
		return d.cost.CompareAndSwap(held, done)
	}
	if !d.cost.CompareAndSwap(held, changing) {
		return false
	}
	c, now := d.Counter, d.Counter.Now()
	var space [limits.Most]*Part
	changes := space[:0]
	for i := range d.Parts {
		switch p := &d.Parts[i]; {
		case p.Op.InFlight:
		case cost < p.Op.Cost:
			changes = append(changes, p.refund(p.Op.Cost-cost, now))
			c.refusals.expectRefunds()
		default:
			changes = append(changes, c.surcharge(p, cost-p.Op.Cost, now))
		}
	}
	c.adjust(ctx, changes)
	d.cost.Store(changed)
	return true
}

// isChangedBy reports whether cost differs from what d took. Slots have no cost,
// and the other limits all took the same.
func (d *Decision) isChangedBy(cost int64) bool {
	for i := range d.Parts {
		if op := &d.Parts[i].Op; !op.InFlight {
			return op.Cost != cost
		}
	}
	return false
}

// Refund gives d's cost back to the windows that were charged.
func (d *Decision) Refund() { d.refunded = d.setCost(context.Background(), 0) }

// Refunded reports whether the request was counted, and then given back.
func (d *Decision) Refunded() bool { return d.refunded }

// Refresh gives d the figures that a refund or a Settle has left. Those may run
// on other goroutines, so they do not write the figures themselves.
func (d *Decision) Refresh() {
	if d.cost.Load() == changed {
		d.showLater()
	}
}

func (d *Decision) showLater() {
	d.cost.Store(done)
	d.showFiguresOf(func(i int) *Part { return d.Parts[i].later })
}

// Cleared gives d the figures of a reset of its key. Nothing is left to refund.
func (d *Decision) Cleared(reset *Decision) {
	if !d.cost.CompareAndSwap(held, done) {
		d.Refresh()
	}
	d.showFiguresOf(func(i int) *Part { return &reset.Parts[i] })
}

func (d *Decision) showFiguresOf(later func(i int) *Part) {
	for i := range d.Parts {
		if p := &d.Parts[i]; !p.Op.InFlight && p.HasFigures() {
			p.Result.Remaining, p.Result.ResetIn = later(i).Result.Remaining, later(i).Result.ResetIn
		}
	}
	d.findLead()
}

// Hold is the right to settle a Decision, once. The zero Hold has nothing to settle.
type Hold struct {
	decision *Decision
	ticket   uint64
}

// Lend returns a Hold, which stays valid after the caller has freed d.
func (d *Decision) Lend() Hold {
	if !d.took() {
		return Hold{}
	}
	if !d.lent {
		d.lent, d.loan = true, d.ticket.Load()
		d.users.Store(2)
	}
	return Hold{d, d.loan}
}

// HandOver is Lend and Free at once, for a Decision that has not been lent.
func (d *Decision) HandOver() Hold {
	if !d.took() {
		d.Free()
		return Hold{}
	}
	return Hold{d, d.ticket.Load()}
}

// NegativeCost returns the error for one.
func NegativeCost(cost int) error { return fmt.Errorf("limiter: the cost is %d: give 0 or more", cost) }

// Settle replaces the cost by the true one, and frees the slots.
func (h Hold) Settle(ctx context.Context, cost int) error {
	if cost < 0 {
		return NegativeCost(cost)
	}
	d := h.decision
	if d == nil || !d.ticket.CompareAndSwap(h.ticket, h.ticket+1) {
		return nil
	}
	defer d.Free()
	if d.Counter.Guard == nil && cost != 1 {
		return fmt.Errorf("limiter: an IncrementFunc cannot change a cost: %w", errors.ErrUnsupported)
	}
	d.setCost(ctx, min(int64(cost), format.MaxCount))
	d.ReleaseSlots(ctx)
	return nil
}
