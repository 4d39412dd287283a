package storage

import "math"

// The arithmetic of token buckets. It is in floats, which are what Lua has.

// slack, in microseconds of refill, keeps a rounding error from making a token late.
const slack = 1.0 / 1024

func (l *Limit) refilledIn(elapsed float64) float64 {
	return elapsed * float64(l.Max) / float64(l.Window)
}

func (l *Limit) timeToRefill(tokens float64) int64 {
	return int64(math.Ceil(lesser(tokens*float64(l.Window)/float64(l.Max)-slack/2, longest)))
}

// refill brings a bucket up to now, at the rate of l.
func (c *Count) refill(l *Limit, now int64) {
	if elapsed := now - c.Time; elapsed > 0 {
		c.Used -= lesser(l.refilledIn(float64(elapsed)), c.Used)
		c.Time, c.Span = now, max(c.Span-elapsed, 0)
	}
}

// missing returns the whole tokens that are not in the bucket.
func (c *Count) missing(l *Limit) int64 {
	return int64(math.Ceil(c.Used - lesser(l.refilledIn(slack), slack)))
}

// keepUntilFull reports whether the count must now be kept for longer. After a
// refusal that means that l is slower than the limit that emptied the bucket.
func (c *Count) keepUntilFull(l *Limit) (longer bool) {
	needed := l.timeToRefill(c.Used)
	longer = needed > c.Span+1
	c.Span = max(c.Span, needed)
	return longer
}

// changeBucket gives back or charges only tokens that cannot have been refilled since
// their take. So the bucket is left as if the take had been of another size.
func (c *Count) changeBucket(l *Limit, amount float64, mark Mark) bool {
	size := math.Abs(amount)
	if mark.Time != 0 {
		// While other takes kept the bucket from filling, it was their tokens that came back.
		deepest := max(size, mark.Missing-max(c.returned-mark.Returned, 0))
		size = min(size, deepest-l.refilledIn(float64(max(c.Time-mark.Time, 0))))
	}
	if amount < 0 {
		size = min(size, c.Used)
	}
	switch {
	case size <= 0:
		return false
	case amount < 0:
		c.Used, c.returned = c.Used-size, min(c.returned+size, MaxCount)
	default:
		c.Used = min(c.Used+size, MaxCount, l.refilledIn(longest))
	}
	c.keepUntilFull(l)
	return true
}

// bucketWait returns the time until a refused cost fits, and for one that fits the time
// until the bucket is full. One that never will is told the time to fill it from empty.
func (c *Count) bucketWait(l *Limit, cost int64, fits bool) int64 {
	if fits {
		return l.timeToRefill(c.Used)
	}
	size := min(l.Burst, MaxCount)
	if cost > size {
		return max(l.Length(0), 1)
	}
	return max(l.timeToRefill(c.Used-float64(size-cost)), 1)
}

// lesser is quicker than min, which looks out for NaN.
func lesser(a, b float64) float64 {
	if b < a {
		return b
	}
	return a
}
