package counting

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/storage"
)

// A slot counts in the window that took it and in the next. Its holder renews it
// during that second window, so the slots of an instance that has died lapse.
const renewalsPerWindow = 4

// leases is the Holds that have slots. A Hold's lock comes before this one.
type leases struct {
	mu    sync.Mutex
	fresh map[*Hold]struct{}
	// Those that outlast a round become weak, so that a Hold which the app has dropped
	// is renewed only until it is collected.
	older  map[weak.Pointer[Hold]]struct{}
	nextAt int64 // the next round of renewals, or 0
}

// wantsSlots reports whether one of d's limits is on requests in flight.
func (d *Decision) wantsSlots() bool {
	for i := range d.Op.Limits {
		if d.Op.Limits[i].Algorithm == storage.InFlight {
			return true
		}
	}
	return false
}

// HoldsSlots reports whether d took a slot.
func (d *Decision) HoldsSlots() bool { return d.slotted }

// ReleaseSlots frees the slots that d holds, if it still does.
func (d *Decision) ReleaseSlots() {
	if d.slotted && d.holding {
		d.spareHold.ReleaseSlots()
		d.released = true
	}
}

// SlotsReleased reports whether ReleaseSlots has freed slots of a take that still counts.
func (d *Decision) SlotsReleased() bool { return d.released && !d.refunded }

// ReleaseSlots frees the slots that h has, and leaves its cost open.
func (h *Hold) ReleaseSlots() { h.settle(keepCost, true) }

func (l *Limiter) holdSlots(d *Decision) {
	d.slotted = true
	h := d.hold()
	l.leases.mu.Lock()
	defer l.leases.mu.Unlock()
	if l.leases.fresh == nil {
		l.leases.fresh = map[*Hold]struct{}{}
	}
	l.leases.fresh[h] = struct{}{}
	l.renewLater(d.At, h.limits)
}

func (ls *leases) remove(h *Hold) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.fresh, h)
}

// renewLater makes sure of a round of renewals in time for limits. The leases' lock is held.
func (l *Limiter) renewLater(now int64, limits []storage.Limit) {
	every := int64(math.MaxInt64)
	for i := range limits {
		if limits[i].Algorithm == storage.InFlight {
			every = min(every, limits[i].Window/renewalsPerWindow)
		}
	}
	if at := now + every; l.leases.nextAt == 0 || at < l.leases.nextAt {
		l.leases.nextAt = at
		clock.WhileUsed(l, time.Duration(every)*time.Microsecond, func(l *Limiter) { l.renewAll(at) })
	}
}

// eachLease calls f for each Hold that has slots, with its lock held.
func (l *Limiter) eachLease(f func(*Hold)) {
	for _, pointer := range l.leases.all() {
		h := pointer.Value()
		if h == nil {
			l.leases.forget(pointer)
			continue
		}
		h.mu.Lock()
		if h.slotted && h.limiter == l {
			f(h)
		} else {
			l.leases.forget(pointer)
		}
		h.mu.Unlock()
	}
}

func (ls *leases) forget(pointer weak.Pointer[Hold]) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.older, pointer)
}

// all makes the fresh leases older, and returns them all.
func (ls *leases) all() []weak.Pointer[Hold] {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.older) == 0 {
		ls.older = map[weak.Pointer[Hold]]struct{}{}
	}
	for h := range ls.fresh {
		ls.older[weak.Make(h)] = struct{}{}
	}
	clear(ls.fresh)
	return slices.Collect(maps.Keys(ls.older))
}

func (l *Limiter) renewAll(scheduledAt int64) {
	l.leases.mu.Lock()
	current := l.leases.nextAt == scheduledAt // else a shorter lease has taken over the schedule
	if current {
		l.leases.nextAt = 0
	}
	l.leases.mu.Unlock()
	if !current {
		return
	}
	l.eachLease(func(h *Hold) {
		h.moveSlots(true)
		l.leases.mu.Lock()
		defer l.leases.mu.Unlock()
		l.renewLater(clock.Now(), h.limits)
	})
	l.payDebts()
}

// moveSlots renews the slots whose first window is over, or else frees them all. It does
// not wait for a remote store: the change becomes a debt, which keeps it ahead of
// whatever follows on the key. The lock is held.
func (h *Hold) moveSlots(renew bool) {
	l, d := h.limiter, h.adjustment()
	defer d.Free()
	d.setTime(clock.Now())
	now := d.At
	if l.store.Ledger != nil {
		now += l.store.Ledger.Skew()
	}
	moves := func(i int) bool {
		return h.limits[i].Algorithm == storage.InFlight && (!renew || h.taken[i].mark.Time <= now)
	}
	for i := range h.limits {
		if moves(i) {
			d.addChange(&h.limits[i], -1, h.taken[i].mark)
		}
		if moves(i) && renew {
			d.addChange(&h.limits[i], 1, storage.Mark{})
		}
	}
	h.slotted = renew
	switch {
	case len(d.Op.Changes) == 0:
		return
	case l.store.Remote():
		d.Sent, h.guessed = false, true
		l.store.Ledger.Judge(&d.Step)
	default:
		l.Decide(d)
		h.guessed = h.guessed || d.Err != nil
	}
	for i := range h.limits {
		if moves(i) {
			h.taken[i].mark = d.Result.Usages[i].Mark
		}
	}
}
