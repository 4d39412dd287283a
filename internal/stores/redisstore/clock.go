package redisstore

import (
	"sync/atomic"

	"github.com/limiter/limiter/internal/clock"
)

// tolerance is how far, in microseconds, our clock may be from Redis's before
// we count on Redis's. redis.lua has the same number.
const tolerance = 1_000_000

// serverClock is what we know of one server's clock.
type serverClock struct {
	// steadySkew is the skew, were our clock never to follow a step of the wall clock.
	steadySkew atomic.Int64
	checkedAt  atomic.Int64 // 0 until the first reply
}

// skew returns what to add to our clock.
func (c *serverClock) skew() int64 { return c.steadySkew.Load() - clock.Offset() }

// copy takes over a skew that is known, and leaves it due for a check.
func (c *serverClock) copy(other *serverClock) {
	if other.checkedAt.Load() != 0 {
		c.steadySkew.Store(other.steadySkew.Load())
		c.checkedAt.Store(1)
	}
}

// due reports whether to ask for the server's time, which once a second is enough.
func (c *serverClock) due(now int64) bool { return uint64(now-c.checkedAt.Load()) >= tolerance }

// check takes the server's time, or 0 if it refused to tell, at some moment between
// sent and received. A call that was merely slow leaves the skew as it is.
func (c *serverClock) check(sent, received, told int64) {
	least, most := told-received, told-sent
	fits := func(skew int64) bool { return least-tolerance <= skew && skew <= most+tolerance }
	skew := c.skew()
	switch {
	case told != 0 && fits(skew):
	case told == 0 || fits(0):
		skew = 0
	default:
		skew = (least + most) / 2
	}
	c.steadySkew.Store(skew + clock.Offset())
	c.checkedAt.Store(sent)
}
