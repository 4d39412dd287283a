package storage

// The arithmetic of fixed, sliding and calendar windows, and of requests in flight.

// slotWait is the wait to report for a slot, since nobody knows when one will be free.
const slotWait = second

// roll moves a window that has ended on to the one that holds now.
func (c *Count) roll(l *Limit, now int64) {
	switch {
	case c.Used > 0 && l.Algorithm.Lingers() && now < c.Time+l.Window:
		c.Time, c.Span, c.previous = c.Time+l.Window, l.Window, c.Used
	case l.Algorithm == Calendar:
		start, end := l.PeriodAt(now)
		c.Time, c.Span, c.anchor = end, end-start, float64(l.Anchor)
	default:
		c.Time, c.Span, c.previous = now+l.Window, l.Window, 0
	}
	c.Used, c.Granted, c.Reported = 0, 0, 0
}

// follow moves a running period to the Anchor of l, and reports whether that has changed.
func (c *Count) follow(l *Limit, now int64) bool {
	if c.anchor == float64(l.Anchor) {
		return false
	}
	start, end := l.PeriodAt(now)
	c.Time, c.Span, c.anchor = end, end-start, float64(l.Anchor)
	return true
}

// pass notes the highest of op's thresholds that a period has reached, and reports whether that is news.
func (r *Record) pass(u *Usage, op *Op) (passed bool) {
	c := &u.count
	size := float64(u.Limit.Max) + float64(c.Granted)
	if len(op.Thresholds) == 0 || c.Algorithm != Calendar || size == 0 {
		return false
	}
	spent := c.Used - float64(r.Prepaid(op.At))
	for _, percent := range op.Thresholds {
		if percent > c.Reported && spent*100 >= size*float64(percent) {
			c.Reported, passed = percent, true
		}
	}
	return passed
}

// inView returns what counts against the limit now.
func (c *Count) inView(l *Limit, now int64) int64 {
	if l.Algorithm == InFlight {
		return int64(c.Used + c.previous)
	}
	return int64(c.Used) + weigh(c.previous, min(c.Time-now, l.Window), l.Window)
}

// weigh returns the share of the previous window's count that is still in view.
// Rounding up would refuse a client that is steadily under a small limit.
func weigh(previous float64, left, window int64) int64 {
	return int64(previous * float64(left) / float64(window))
}

// refund reports whether the window that was charged, and ends at end, still counts.
func (c *Count) refund(l *Limit, amount float64, end int64, op *Op) bool {
	current, previous := end == c.Time, end == c.Time-l.Window
	if op.Guessed || l.Algorithm == Calendar { // whose end moves with its Anchor
		current = max(op.At, c.Time-c.Span) < end
		previous = !current && op.At < end+l.Window
	}
	switch {
	case current && c.Used > 0:
		c.Used = max(c.Used-amount, 0)
	case previous && c.previous > 0:
		c.previous = max(c.previous-amount, 0)
	default:
		return false
	}
	return true
}

// charge reports whether the window that ends at end still counts. It adds to the
// window that is running here, or else opens that one.
func (c *Count) charge(l *Limit, amount float64, end, now int64) bool {
	if end == 0 {
		end = c.Time
	}
	count := &c.Used
	if now >= end && l.Algorithm.Lingers() {
		count, end = &c.previous, end+l.Window
	}
	if amount == 0 || now >= end {
		return false
	}
	if c.Used == 0 && c.previous == 0 && c.Granted == 0 {
		c.Time = end
	}
	*count = min(*count+amount, MaxCount)
	return true
}

// slidingWait returns the time until a refused cost fits, given what is left of the
// window. One that never will is told that.
func (c *Count) slidingWait(l *Limit, cost, left int64) int64 {
	limit := min(min(l.Max, MaxCount)+c.Granted, MaxCount)
	if cost > limit || limit == 0 {
		return left
	}
	fading, room := c.previous, limit-cost-int64(c.Used)
	if room < 0 { // it has to wait for this window's own count to fade, and a grant ends with it
		fading, room, left = c.Used, min(l.Max, MaxCount)-cost, left+l.Window
	}
	if room < 0 {
		return left - l.Window
	}
	inView := int64(float64(room+1) * float64(l.Window) / fading)
	for weigh(fading, inView, l.Window) > room {
		inView--
	}
	return max(left-inView, 1)
}
