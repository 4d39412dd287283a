package redisstore

import "sync/atomic"

// tolerance is how far, in milliseconds, our clock may be from Redis's before
// we count on Redis's. redis.lua has the same number.
const tolerance = 1000

// clock is what we know of one server's clock. Times are Unix milliseconds.
type clock struct {
	skew      atomic.Int64 // what to add to our clock
	checkedAt atomic.Int64
}

// due reports whether to have the script check the skew. Once a second is
// enough, since a step of our own clock also ends that second.
func (c *clock) due(now int64) bool { return uint64(now-c.checkedAt.Load()) >= 1000 }

// check returns the skew to use, given that the script had to shift the time of
// a call that used skew. A call that was merely slow leaves it as it is.
func (c *clock) check(sent, received, skew, shift int64) int64 {
	most := skew + shift
	least := most - (received - sent)
	fits := func(skew int64) bool { return least-tolerance <= skew && skew <= most+tolerance }
	switch {
	case fits(skew):
	case fits(0):
		skew = 0
	default:
		skew = (least + most) / 2
	}
	c.skew.Store(skew)
	c.checkedAt.Store(sent)
	return skew
}
