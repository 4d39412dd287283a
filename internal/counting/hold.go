package counting

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

// Hold is what a take has used, for as long as that can change. Any goroutine may use it.
type Hold struct {
	mu      sync.Mutex
	limiter *Limiter
	key     string
	hash    keyhash.Hash
	local   uint64
	plain   []byte // only for thresholds

	limits  []storage.Limit
	taken   []taken // for each limit
	cost    int64
	guessed bool // the store did not give the marks
	settled bool
	slotted bool
	revised bool // taken has figures that the Decision has yet to show

	limitSpace []storage.Limit
	firstTaken [1]taken
}

type taken struct {
	mark                  storage.Mark
	used, remaining, wait int64 // after the cost was changed
}

func (d *Decision) took() bool {
	return d.Result.Allowed && d.Op.Kind == storage.Take && !d.Unlimited() && !d.Vetoed
}

// hold returns the Hold of a Decision that took something.
func (d *Decision) hold() *Hold {
	if d.holding {
		return d.spareHold
	}
	if d.spareHold == nil {
		h := new(Hold)
		h.taken, d.spareHold = h.firstTaken[:0], h
	}
	d.holding = true
	h := d.spareHold
	h.mu.Lock() // a round of renewals may still know it from its last use
	h.limiter, h.key, h.hash, h.local = d.Limiter, d.Key, d.Hash, d.Local
	if d.Limiter.thresholds != nil {
		h.plain = append(h.plain[:0], d.Plain...)
	}
	h.cost, h.guessed, h.settled, h.revised, h.slotted = d.Op.Cost, d.Err != nil, false, false, d.slotted
	h.limits, h.taken = d.Op.Limits, slices.Grow(h.taken[:0], len(d.Op.Limits))
	if !d.Limiter.store.Remote() && !d.Limiter.Plan.Keeps(h.limits) { // they are in a Decision's own space
		h.limitSpace = append(h.limitSpace[:0], h.limits...)
		h.limits = h.limitSpace
	}
	for i := range d.Result.Usages {
		h.taken = append(h.taken, taken{mark: d.Result.Usages[i].Mark})
	}
	h.mu.Unlock()
	return h
}

// Share returns a Hold that outlasts d, or nil if d took nothing.
func (d *Decision) Share() *Hold {
	if !d.took() {
		return nil
	}
	d.shared = true
	return d.hold()
}

// ExpectRefund lets Refund run while another goroutine reads d.
func (d *Decision) ExpectRefund() {
	if d.took() {
		d.hold()
	}
}

// Refund gives d's cost back, unless it has been settled or the store cannot.
func (d *Decision) Refund() {
	d.refunded = d.took() && !d.Limiter.store.OnlyIncrements() && d.hold().settle(0, false)
}

// giveBack undoes d, if it took anything.
func (d *Decision) giveBack() {
	if d.took() {
		d.hold().settle(0, true)
	}
}

// Refunded reports whether the request was counted, and then given back.
func (d *Decision) Refunded() bool { return d.refunded }

// Refresh gives d the figures that a refund or a Settle has left. Those may run
// on other goroutines, so they do not write the figures themselves.
func (d *Decision) Refresh() {
	if !d.holding || d.blind {
		return
	}
	h := d.spareHold
	h.mu.Lock()
	for i := 0; h.revised && i < len(h.taken); i++ {
		if u, t := &d.Result.Usages[i], &h.taken[i]; u.Limit.Algorithm != storage.InFlight {
			u.Used, u.Remaining, u.Wait = t.used, t.remaining, t.wait
		}
	}
	h.revised = false
	h.mu.Unlock()
	d.findLead()
}

// Cleared gives d the figures of a reset of its key. Nothing is left to refund.
func (d *Decision) Cleared(reset *Decision) {
	if d.took() {
		d.hold().revise(reset)
		d.Refresh()
	}
}

// revise ends the right to settle, and notes the figures after a step on the same limits.
func (h *Hold) revise(after *Decision) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.settled, h.revised = true, true
	for i := range h.taken {
		t, u := &h.taken[i], &after.Result.Usages[i]
		t.used, t.remaining, t.wait = u.Used, u.Remaining, u.Wait
	}
}

func negativeCost(cost int) error { return fmt.Errorf("limiter: the cost is %d: give 0 or more", cost) }

// Settle replaces the cost by the true one, and frees the slots. h may be nil.
func (h *Hold) Settle(ctx context.Context, cost int) error {
	switch {
	case cost < 0:
		return negativeCost(cost)
	case h == nil:
	case h.limiter.store.OnlyIncrements() && cost != 1:
		return fmt.Errorf("limiter: an IncrementFunc cannot change a cost: %w", errors.ErrUnsupported)
	case ctx.Done() == nil || !h.limiter.store.Remote():
		h.settle(int64(cost), true)
	default:
		h.settleWithin(ctx, int64(cost))
	}
	return nil
}

func (h *Hold) settleWithin(ctx context.Context, cost int64) {
	d := h.settlement(cost, true)
	if d == nil {
		return
	}
	if late := runWithin(ctx, func() { h.carryOut(d) }); late != nil {
		h.limiter.calls.start(func() { <-late })
	}
}

// keepCost, in place of a cost, leaves it open.
const keepCost = -1

// settle reports whether that changed anything.
func (h *Hold) settle(cost int64, freeSlots bool) bool {
	d := h.settlement(cost, freeSlots)
	if d != nil {
		h.carryOut(d)
	}
	return d != nil
}

// settlement returns the step that settles h, or nil if there is nothing to change.
func (h *Hold) settlement(cost int64, freeSlots bool) *Decision {
	h.mu.Lock()
	defer h.mu.Unlock()
	var difference int64
	if cost != keepCost && !h.settled {
		h.settled, difference = true, min(cost, storage.MaxCount)-min(h.cost, storage.MaxCount)
	}
	freeSlots = freeSlots && h.slotted
	if difference == 0 && !freeSlots {
		return nil
	}
	d := h.adjustment()
	for i := range h.limits {
		switch limit := &h.limits[i]; {
		case limit.Algorithm == storage.InFlight && freeSlots:
			d.addChange(limit, -1, h.taken[i].mark)
		case limit.Algorithm == storage.InFlight:
		case difference < 0:
			d.addChange(limit, difference, h.taken[i].mark)
		case difference > 0: // to the window that is open now, or it would be free once the first has ended
			d.addChange(limit, difference, storage.Mark{})
		}
	}
	if freeSlots {
		h.slotted = false
		h.limiter.leases.remove(h)
	}
	d.revises = difference != 0
	return d
}

// adjustment returns an Adjust on h's key, without changes. The lock is held.
func (h *Hold) adjustment() *Decision {
	d := NewDecision()
	d.Key, d.Hash, d.Local, d.Plain = h.key, h.hash, h.local, append(d.Plain[:0], h.plain...)
	h.limiter.begin(d, storage.Adjust, h.limits, 0)
	d.Op.Guessed = h.guessed
	return d
}

func (d *Decision) addChange(limit *storage.Limit, amount int64, mark storage.Mark) {
	change := storage.Change{Limit: limit, Amount: amount, Mark: mark}
	if d.Limiter.store.Remote() { // the store may outlast d
		d.Op.Changes = append(d.Op.Changes, change)
		return
	}
	d.changes = append(d.changes[:len(d.Op.Changes)], change)
	d.Op.Changes = d.changes
}

func (h *Hold) carryOut(d *Decision) {
	d.Limiter.Decide(d)
	if d.revises {
		h.revise(d)
	}
	d.Free()
}
