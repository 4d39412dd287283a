package storage

import (
	"math"
	"slices"
)

// Apply is the one step: it makes op's change, writes the answer to res, and reports
// whether r has to be stored. The Redis script makes the same change.
func (r *Record) Apply(op *Op, res *Result) (changed bool) {
	if len(res.Usages) != len(op.Limits) {
		res.Usages = slices.Grow(res.Usages[:0], len(op.Limits))[:len(op.Limits)]
	}
	if len(op.Thresholds) > 0 {
		for i := range op.Limits {
			r.read(&op.Limits[i], op.At, &res.Usages[i])
			res.Usages[i].From = res.Usages[i].count.Reported
		}
	}
	if op.Kind > Peek {
		changed = r.amend(op)
	}

	// Of the requests that op stands for, room is how many fit. To find no slot is no offence.
	requests := int64(1)
	if op.Kind == Take {
		requests += op.Repeats
	}
	room, roomButForSlots := requests, requests
	for i := range op.Limits {
		l, u := &op.Limits[i], &res.Usages[i]
		r.read(l, op.At, u)
		u.moved = op.Kind <= Peek && u.count.follow(l, op.At)
		u.measure(&u.count, op.At)
		fit := u.room(l.CostOf(op.Cost), requests)
		room = min(room, fit)
		if l.Algorithm != InFlight {
			roomButForSlots = min(roomButForSlots, fit)
		}
	}
	blocked := r.wait(op.At) > 0
	res.Allowed = room == requests && !blocked

	if op.Kind == Take && !blocked {
		changed = r.take(op, res.Usages, room)
		if !res.Allowed && room == roomButForSlots && r.lockOut(op) {
			changed = true
		}
	}
	res.Dropped = changed && r.tidy(op)
	r.report(op, res)
	return changed
}

// wait is the time until the key is neither blocked nor locked out.
func (p *Penalty) wait(now int64) int64 { return max(p.BlockedUntil, p.LockedUntil, now) - now }

// TakeAlone is [Record.Apply] for the commonest step: a single Take that has one
// limit, on a record that is just that limit's count. It begins no lockout, and
// knows no thresholds or changes of Anchor.
func (c *Count) TakeAlone(op *Op, res *Result) (changed bool) {
	l, u := &op.Limits[0], &res.Usages[0]
	u.Limit = l
	if l.Algorithm == Bucket || op.At >= c.Time {
		c.advance(l, op.At)
	}
	u.measure(c, op.At)
	cost := l.CostOf(op.Cost)
	room := u.room(cost, 1)
	changed = u.use(c, room*cost)
	res.Allowed, res.Blocked, res.Dropped, res.Passed = room == 1, false, false, false
	u.report(c, op.At, cost, res.Allowed)
	return changed
}

// measure works out what is used and what is left.
func (u *Usage) measure(c *Count, now int64) {
	u.Size = u.Limit.Max + min(c.Granted, math.MaxInt64-u.Limit.Max)
	switch {
	case c.Algorithm == Bucket:
		u.Size, u.Used = u.Limit.Burst, c.missing(u.Limit)
	case c.previous == 0:
		u.Used = int64(c.Used)
	default:
		u.Used = c.inView(u.Limit, now)
	}
	u.Remaining = max(u.Size-u.Used, 0)
}

// use reports whether it has changed c.
func (u *Usage) use(c *Count, amount int64) bool {
	c.Used += float64(amount)
	u.Used += amount
	u.Remaining = max(u.Remaining-amount, 0)
	return c.Algorithm == Bucket && c.keepUntilFull(u.Limit) || amount > 0
}

// room returns how many requests of a cost fit, up to most.
func (u *Usage) room(cost, most int64) int64 {
	left := max(MaxCount-u.Used, 0)
	if !u.Limit.Soft {
		left = min(left, u.Remaining)
	}
	switch {
	case cost > left || u.Size <= 0 && !u.Limit.Soft:
		return 0
	case most == 1 || cost == 0:
		return most
	}
	return min(left/cost, most)
}

// take uses up the cost of some requests, which may be none.
func (r *Record) take(op *Op, usages []Usage, requests int64) (changed bool) {
	for i := range usages {
		u := &usages[i]
		used := u.use(&u.count, requests*u.Limit.CostOf(op.Cost))
		if passed := r.pass(u, op); passed || used || u.moved {
			r.write(u)
			changed = true
		}
	}
	if requests > 0 && r.Offending {
		r.Offending, changed = false, true
	}
	return changed
}

// lockOut follows a refusal. A client that only comes back too early is not locked out again,
// nor is one who may have been refused for units that lie unused.
func (r *Record) lockOut(op *Op) bool {
	if len(op.Lockout) == 0 || r.Prepaid(op.At) > 0 {
		return false
	}
	r.tidyHead(op.At)
	if r.Offending {
		return false
	}
	r.LockedUntil = op.At + op.Lockout[min(r.Lockouts, int64(len(op.Lockout)-1))]
	r.Lockouts, r.Offending = min(r.Lockouts+1, MaxCount), true
	return true
}

func (r *Record) report(op *Op, res *Result) {
	blockedFor := r.wait(op.At)
	res.Blocked, res.Passed = blockedFor > 0, false
	for i := range res.Usages {
		u := &res.Usages[i]
		cost := u.Limit.CostOf(op.Cost)
		u.report(&u.count, op.At, cost, res.Allowed || u.room(cost, 1) == 1)
		if !u.Fits && u.CanFit(cost) && cost <= u.Size-u.Used+r.Prepaid(op.At) {
			u.Wait = min(u.Wait, second) // by then the unused ones are back
		}
		u.To = u.count.Reported
		if len(op.Thresholds) > 0 && u.To > u.From {
			res.Passed = true
		}
		if res.Blocked {
			u.block(blockedFor)
		}
	}
}

func (u *Usage) report(c *Count, now, cost int64, fits bool) {
	u.Fits = fits
	if c.Algorithm == Bucket {
		u.Mark, u.Wait = Mark{c.Time, c.Used, c.returned}, c.bucketWait(u.Limit, cost, fits)
		return
	}
	// The window seems longer to a request that was overtaken by the one that opened it.
	u.Mark, u.Wait = Mark{Time: c.Time}, min(c.Time-now, c.Span)
	if c.Algorithm == InFlight {
		u.Wait = slotWait
	} else if !fits && c.Algorithm == Sliding {
		u.Wait = c.slidingWait(u.Limit, cost, u.Wait)
	}
}

func (u *Usage) block(wait int64) {
	if u.Fits || wait > u.Wait {
		u.Wait = wait
	}
	u.Fits, u.Remaining = false, 0
}

// Together carries out n takes on different keys as one: all of them, or else only
// those that are refused, which use nothing. apply runs the i'th as the given Kind, and
// reports whether it was allowed. Nothing else may change those keys meanwhile.
func Together(n int, apply func(i int, kind Kind) bool) {
	var refused uint64
	last := n - 1
	for i := range last {
		if !apply(i, Peek) {
			refused |= 1 << i
		}
	}
	if refused == 0 { // then the last needs no peek, and decides for them all
		if apply(last, Take) {
			for i := range last {
				apply(i, Take)
			}
		}
		return
	}
	if !apply(last, Peek) {
		refused |= 1 << last
	}
	for i := range n {
		if refused&(1<<i) != 0 {
			apply(i, Take) // which may begin a lockout
		}
	}
}
