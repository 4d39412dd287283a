package count

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/timer"
	"github.com/limiter/limiter/storage"
)

// A slot counts in the window that took it and in the next. Its holder renews it
// during that second window, so the slots of an instance that has died lapse.
const renewalsPerWindow = 4

// leases is the Decisions that hold slots.
type leases struct {
	mu     sync.Mutex
	all    []*lease
	nextAt int64 // the next round of renewals, or 0
}

type lease struct {
	// A Decision that is dropped with its slots is renewed only until it is collected.
	decision weak.Pointer[Decision]
	index    int
	every    int64
}

// WantsSlots reports whether one of d's limits is on requests in flight.
func (d *Decision) WantsSlots() bool { return d.wantsSlots }

// HoldsSlots reports whether d took a slot under a limit on requests in flight.
func (d *Decision) HoldsSlots() bool { return d.slotted }

func (c *Counter) holdSlots(d *Decision) {
	every := int64(math.MaxInt64)
	for i := range d.Parts {
		if op := &d.Parts[i].Op; op.InFlight {
			every = min(every, max(op.Window/renewalsPerWindow, 1))
		}
	}
	d.slotted = true
	d.slots.reopen()
	if d.lease == nil {
		d.lease = &lease{decision: weak.Make(d)}
	}
	c.leases.mu.Lock()
	defer c.leases.mu.Unlock()
	d.lease.index, d.lease.every = len(c.leases.all), every
	c.leases.all = append(c.leases.all, d.lease)
	c.renewLater(d.Now, every)
}

func (ls *leases) remove(l *lease) {
	last := len(ls.all) - 1
	ls.all[l.index] = ls.all[last]
	ls.all[l.index].index = l.index
	ls.all[last] = nil
	ls.all = ls.all[:last]
}

// ReleaseSlots frees the slots that d holds, if it still does.
func (d *Decision) ReleaseSlots(ctx context.Context) {
	if !d.slotted || d.slots.Load() == done {
		return
	}
	for !d.slots.CompareAndSwap(held, done) {
		if d.slots.Load() == done {
			return
		}
		time.Sleep(time.Millisecond) // a renewal is changing which window to refund
	}
	c := d.Counter
	c.leases.mu.Lock()
	c.leases.remove(d.lease)
	c.leases.mu.Unlock()

	var space [limits.Most]*Part
	releases, now := space[:0], c.Now()
	for i := range d.Parts {
		if p := &d.Parts[i]; p.Op.InFlight {
			releases = append(releases, p.refund(1, now))
		}
	}
	c.adjust(ctx, releases)
}

// renewLater makes sure of a round of renewals within every. The lock is held.
func (c *Counter) renewLater(now, every int64) {
	if c.leases.nextAt == 0 || now+every < c.leases.nextAt {
		at := now + every
		c.leases.nextAt = at
		timer.WhileUsed(c, time.Duration(every)*time.Millisecond, func(c *Counter) { c.renewAll(at) })
	}
}

func (c *Counter) renewAll(scheduledAt int64) {
	now := c.Now()
	var wg sync.WaitGroup
	for chunk := range slices.Chunk(c.dueForRenewal(now, scheduledAt), 64) {
		wg.Go(func() { c.renew(chunk, now) })
	}
	wg.Wait()
}

func (c *Counter) dueForRenewal(now, scheduledAt int64) (due []*Decision) {
	c.leases.mu.Lock()
	defer c.leases.mu.Unlock()
	if c.leases.nextAt != scheduledAt {
		return nil // a shorter lease has taken over the schedule
	}
	c.leases.nextAt = 0
	for _, l := range slices.Backward(c.leases.all) {
		d := l.decision.Value()
		if d == nil {
			c.leases.remove(l)
			continue
		}
		c.renewLater(now, l.every)
		if !d.slots.CompareAndSwap(held, renewing) {
			continue
		}
		if len(d.lapsing(now)) > 0 {
			due = append(due, d)
		} else {
			d.slots.Store(held)
		}
	}
	return due
}

// lapsing returns the slots whose first window is over.
func (d *Decision) lapsing(now int64) (parts []*Part) {
	for i := range d.Parts {
		if p := &d.Parts[i]; p.Op.InFlight && p.Result.State.End <= now {
			parts = append(parts, p)
		}
	}
	return parts
}

func (c *Counter) renew(due []*Decision, now int64) {
	var slots, renewals []*Part
	for _, d := range due {
		for _, p := range d.lapsing(now) {
			renewal := p.refund(1, now)
			renewal.Op.Kind = storage.Renew
			slots, renewals = append(slots, p), append(renewals, renewal)
		}
	}
	c.adjust(context.Background(), renewals)
	for i, p := range slots {
		p.MoveTo(&renewals[i].Hit)
	}
	for _, d := range due {
		d.slots.Store(held)
	}
}
