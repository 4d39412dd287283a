package storagetest

import (
	"math"

	"github.com/limiter/limiter/storage"
)

// These are the faults that buckets, blocks and slots are known for.

func bucket(c *client) {
	c.start(storage.Op{Max: 10, Window: minute, Burst: 5})
	c.admitted(3, 2)
	c.refused(4, 12*second)
	c.refused(math.MaxInt64, 30*second)
	c.admitted(2, 0) // the refusals took nothing
	for range 59 {   // frequent hits do not stall the refill
		c.op.Now += 100
		if c.do(storage.Take, 1, 0).Allowed {
			c.Fatal("admitted early")
		}
	}
	c.op.Now += 100
	c.admitted(1, 0)
	c.op.Now += 90 * year // a long rest does not overflow
	c.admitted(5, 0)
}

func bucketDebt(c *client) {
	c.start(storage.Op{Max: 10, Window: minute, Burst: 5})
	c.leaves(storage.Charge, 25, c.op.Now+year, 0)
	c.refused(1, 2*minute+6*second)
	for range 3 { // a huge debt does not turn into credit
		c.leaves(storage.Charge, 1<<53-1, math.MaxInt64/2, 0)
	}
	c.op.Now += year
	c.leaves(storage.Peek, 1, 0, 0)

	c.start(storage.Op{Max: 10, Window: minute, Burst: 5})
	charged := c.admitted(5, 0).State.End
	c.op.Now += minute
	c.admitted(5, 0)
	c.leaves(storage.Refund, 5, charged, 0) // those have been refilled already
}

func fastBucket(c *client) {
	c.start(storage.Op{Max: 10_000_001, Window: 3 * second, Burst: 100 * second * 1000})
	c.admitted(c.op.Burst, 0)
	var taken int64
	for range 30 {
		c.op.Now++
		left := c.do(storage.Peek, 1, 0).Remaining
		taken += left
		c.admitted(left, 0)
	}
	if taken != 100_000 {
		c.Fatalf("30 ms gave %d tokens", taken)
	}
}

func bucketClocks(c *client) {
	c.start(storage.Op{Max: 1, Window: second, Burst: 20})
	for i := range int64(20) { // two clocks that differ gain nothing, and lose nothing
		c.op.Now -= i % 2 * 900
		c.admitted(1, 19-i)
		c.op.Now += i % 2 * 900
	}
	c.refused(1, second)
	c.op.Now -= 60 * minute
	c.refused(1, second)

	c.start(storage.Op{Max: 1, Window: minute, Burst: 5})
	c.admitted(5, 0)
	c.op.Max, c.op.Burst = 600, 100 // a better plan
	c.admitted(95, 0)
	c.refused(1, 100)
}

func block(c *client) {
	c.admitted(2, 1)
	c.leaves(storage.Block, 0, c.op.Now+10*second, 0)
	c.leaves(storage.Block, 0, c.op.Now+second, 0)
	c.refused(1, 10*second)
	c.refused(2, minute) // the window is no shorter
	c.op.Now += 10 * second
	c.admitted(1, 0)
	c.refused(1, 50*second)

	c.leaves(storage.Block, 0, c.op.Now+year, 0)
	c.op.Now += 2 * minute
	c.leaves(storage.Refund, 1, c.op.Now, 0)
	c.refused(0, year-2*minute) // nothing that came meanwhile has ended it
	c.leaves(storage.Reset, 1, 0, 3)
}

func lockout(c *client) {
	c.start(storage.Op{Max: math.MaxInt64, Window: 60 * minute, KeepsEnd: true})
	steps := func(want int64) {
		c.Helper()
		if res := c.do(storage.Peek, 0, 0); !res.Allowed || res.State.Count != want {
			c.Fatalf("got %+v, want %d lockouts", res, want)
		}
	}
	for i := range int64(3) {
		steps(i)
		c.do(storage.Block, 1, c.op.Now+2*c.op.Window)
		c.do(storage.Block, 1, c.op.Now+year)
		c.refused(0, 2*c.op.Window)
		c.op.Now += 3*c.op.Window - 1
	}
	steps(3)
	c.op.Now++
	steps(0)
}

func slots(c *client) {
	c.start(storage.Op{Max: 2, Window: minute, InFlight: true})
	charged := c.admitted(1, 1).State.End
	c.admitted(1, 0) // by an instance that then dies
	c.op.Now += 2*minute - 1
	c.refused(1, second)
	charged = c.do(storage.Renew, 1, charged).State.End
	c.op.Now++
	c.leaves(storage.Peek, 1, 0, 1)
	c.leaves(storage.Refund, 1, charged, 2)
}

func keepsEnd(c *client) {
	for _, sliding := range []bool{false, true} {
		c.start(storage.Op{Max: 2, Window: 60 * minute, KeepsEnd: true, Sliding: sliding})
		c.admitted(1, 1)
		c.op.Window = second
		c.op.Now += minute
		if res := c.admitted(1, 0); res.ResetIn != 59*minute {
			c.Fatalf("the window has moved: %+v", res)
		}
	}
}
