package simulation

import (
	"cmp"
	"fmt"
	"time"

	"github.com/limiter/limiter/standalone"
)

// The model says what the manual says, and shares no code with the product.

// rule is a limit as one instance has it.
type rule struct {
	standalone.Limit
	sliding bool
}

// meter is what a key has used of one limit.
type meter interface {
	used(r rule, now time.Time) int
	forgetIfOver(now time.Time)
	// add returns how to give some of it back, which reports whether that had any effect.
	add(r rule, now time.Time, amount int) (refund func(now time.Time, amount int) bool)
}

type window struct {
	end             time.Time
	count, previous int
	granted         int
	lingers         time.Duration
}

func (w window) at(r rule, now time.Time) window {
	switch {
	case now.Before(w.end):
		return w
	case r.sliding && w.count > 0 && now.Before(w.end.Add(r.Window)):
		return window{end: w.end.Add(r.Window), previous: w.count}
	case r.Period == standalone.Day:
		const day = 24 * time.Hour
		return window{end: r.Anchor.Add(now.Sub(r.Anchor).Truncate(day) + day)}
	case r.Period == standalone.Month: // whatever its Anchor, it outlasts the simulation
		return window{end: now.AddDate(0, 1, 0)}
	}
	return window{end: now.Add(r.Window)}
}

func (w *window) forgetIfOver(now time.Time) {
	if !now.Before(w.end.Add(w.lingers)) {
		*w = window{}
	}
}

func (w *window) used(r rule, now time.Time) int {
	at := w.at(r, now)
	if at.previous == 0 {
		return at.count
	}
	return at.count + int(time.Duration(at.previous)*min(at.end.Sub(now), r.Window)/r.Window)
}

func (w *window) add(r rule, now time.Time, amount int) func(time.Time, int) bool {
	*w = w.at(r, now)
	w.count += amount
	if r.sliding {
		w.lingers = r.Window
	}
	charged := w.end
	return func(now time.Time, amount int) bool {
		switch at := w.at(r, now); {
		case at.end.Equal(charged) && at.count > 0:
			*w = window{at.end, max(at.count-amount, 0), at.previous, at.granted, w.lingers}
		case at.end.Equal(charged.Add(r.Window)) && at.previous > 0:
			*w = window{at.end, at.count, max(at.previous-amount, 0), at.granted, w.lingers}
		default:
			return false
		}
		return true
	}
}

// bucket counts in parts. A token is a Window of them, and Max come back each nanosecond.
type bucket struct {
	changed, forgotten time.Time
	missing, returned  time.Duration
}

func (b bucket) at(r rule, now time.Time) bucket {
	if !now.Before(b.forgotten) {
		return bucket{changed: now}
	}
	if now.After(b.changed) {
		b.missing, b.changed = max(b.missing-now.Sub(b.changed)*time.Duration(r.Max), 0), now
	}
	return b
}

func (b *bucket) forgetIfOver(now time.Time) {
	if !now.Before(b.forgotten) {
		*b = bucket{}
	}
}

func (b *bucket) used(r rule, now time.Time) int {
	return int((b.at(r, now).missing + r.Window - 1) / r.Window)
}

func (b bucket) fullAt(r rule) time.Time { return b.changed.Add(b.missing / time.Duration(r.Max)) }

func (b *bucket) keep(r rule) {
	if b.fullAt(r).After(b.forgotten) {
		b.forgotten = b.fullAt(r)
	}
}

// see follows a take that used nothing. A slower rate keeps the bucket from being forgotten.
func (b *bucket) see(r rule, now time.Time) (changed bool) {
	at := b.at(r, now)
	if at.missing == 0 || !at.fullAt(r).After(b.forgotten.Add(2*time.Microsecond)) {
		return false
	}
	*b = at
	b.keep(r)
	return true
}

func (b *bucket) add(r rule, now time.Time, amount int) func(time.Time, int) bool {
	*b = b.at(r, now)
	b.missing += time.Duration(amount) * r.Window
	b.keep(r)
	then := *b
	return func(now time.Time, amount int) bool {
		at, parts := b.at(r, now), time.Duration(amount)*r.Window
		deepest := max(parts, then.missing-max(at.returned-then.returned, 0))
		back := min(parts, at.missing, deepest-max(at.changed.Sub(then.changed), 0)*time.Duration(r.Max))
		if back > 0 {
			*b = bucket{at.changed, at.forgotten, at.missing - back, at.returned + back}
			b.keep(r)
		}
		return back > 0
	}
}

// customer is all that the model knows of one key.
type customer struct {
	meters          map[string]meter
	slots           int
	blocked, locked time.Time
	lockouts        int
	offending       bool
}

func (c *customer) meter(r rule) meter {
	name := fmt.Sprint(r.Window, r.Period, r.Burst > 0, r.sliding)
	if c.meters[name] == nil {
		c.meters[name] = new(window)
		if r.Burst > 0 {
			c.meters[name] = new(bucket)
		}
	}
	return c.meters[name]
}

func (c *customer) used(r rule, now time.Time) int {
	if r.InFlight {
		return c.slots
	}
	return c.meter(r).used(r, now)
}

func (c *customer) size(r rule, now time.Time) int {
	if w, isWindow := c.meter(r).(*window); isWindow && !r.InFlight {
		return r.Max + w.at(r, now).granted
	}
	return cmp.Or(r.Burst, r.Max)
}

func (c *customer) grant(r rule, now time.Time, amount int) {
	w := c.meter(r).(*window)
	w.add(r, now, 0)
	w.granted += amount
}

func (c *customer) barred(now time.Time) bool { return now.Before(c.blocked) || now.Before(c.locked) }

// fits reports whether there is room for a cost, and whether there is a slot for it.
func (c *customer) fits(rules []rule, now time.Time, cost int) (room, slot bool) {
	room, slot = true, true
	for _, r := range rules {
		if r.InFlight {
			slot = c.slots < r.Max
		} else if cost > 0 && !r.Soft && c.used(r, now)+cost > c.size(r, now) {
			room = false
		}
	}
	return room, slot
}

func (c *customer) admits(rules []rule, now time.Time, cost int) bool {
	room, slot := c.fits(rules, now, cost)
	return room && slot && !c.barred(now)
}

// take returns how to settle the request, or nil if it is refused.
func (c *customer) take(rules []rule, lockout []time.Duration, now time.Time, cost int) (settle func(now time.Time, cost int)) {
	if c.barred(now) {
		return nil
	}
	room, slot := c.fits(rules, now, cost)
	for _, r := range rules {
		if b, ok := c.meter(r).(*bucket); ok && (!room || !slot) && b.see(r, now) {
			c.tidy(now)
		}
	}
	if !room {
		c.lockOut(lockout, now)
	}
	if !room || !slot {
		return nil
	}
	c.offending = false
	c.tidy(now)
	refunds := make([]func(time.Time, int) bool, len(rules))
	for i, r := range rules {
		if r.InFlight {
			c.slots++
		} else {
			refunds[i] = c.meter(r).add(r, now, cost)
		}
	}
	return func(now time.Time, settled int) {
		for i, r := range rules {
			switch {
			case r.InFlight:
				c.slots--
			case settled > cost:
				c.meter(r).add(r, now, settled-cost)
			case settled == cost || !refunds[i](now, cost-settled):
				continue
			case now.Before(c.locked):
				c.locked, c.lockouts, c.offending = now, c.lockouts-1, false
			}
			c.tidy(now)
		}
		if c.lockouts == 0 {
			c.locked = time.Time{}
		}
	}
}

func (c *customer) lockOut(steps []time.Duration, now time.Time) {
	if len(steps) > 0 && !c.offending {
		c.locked = now.Add(steps[min(c.lockouts, len(steps)-1)])
		c.lockouts, c.offending = c.lockouts+1, true
		c.tidy(now)
	}
}

// tidy goes with each change. What is over by this clock is gone for the slower ones too.
func (c *customer) tidy(now time.Time) {
	for _, m := range c.meters {
		m.forgetIfOver(now)
	}
	if !now.Before(c.blocked) {
		c.blocked = time.Time{}
	}
}

func (c *customer) block(now time.Time, length time.Duration) {
	if now.Add(length).After(c.blocked) {
		c.blocked = now.Add(length)
		c.tidy(now)
	}
}

func (c *customer) unblock(now time.Time) {
	c.tidy(now)
	c.blocked, c.locked, c.lockouts, c.offending = time.Time{}, time.Time{}, 0, false
}
