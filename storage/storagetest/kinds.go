package storagetest

import (
	"math"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
)

// These are the faults that buckets, blocks and slots are known for.

func bucket(c *client) {
	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 10, Window: minute, Burst: 5})
	c.admitted(3, 2)
	c.refused(4, 12*second)
	c.refused(math.MaxInt64, 30*second)
	c.admitted(2, 0) // the refusals took nothing
	for range 59 {   // frequent hits do not stall the refill
		c.now += second / 10
		if c.do(take(1)).Allowed {
			c.Fatal("admitted early")
		}
	}
	c.now += second / 10
	c.admitted(1, 0)
	c.now += 90 * year // a long rest does not overflow
	c.admitted(5, 0)
}

func bucketDebt(c *client) {
	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 10, Window: minute, Burst: 5})
	c.leaves(c.change(25, storage.Mark{}), 0)
	c.refused(1, 2*minute+6*second)
	for range 3 { // a huge debt does not turn into credit
		c.leaves(c.change(1<<53-1, storage.Mark{}), 0)
	}
	c.now += year
	c.leaves(peek, 0)

	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 10, Window: minute, Burst: 5})
	charged := c.admitted(5, 0).Mark
	c.now += minute
	c.admitted(5, 0)
	c.leaves(c.change(-5, charged), 0) // those have been refilled already
}

func fastBucket(c *client) {
	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 10_000_001, Window: 3 * second, Burst: 100_000_000})
	c.admitted(c.limit.Burst, 0)
	var taken int64
	for range 30 {
		c.now += 1000
		left := c.do(peek).Remaining
		taken += left
		c.admitted(left, 0)
	}
	if taken != 100_000 {
		c.Fatalf("30 ms gave %d tokens", taken)
	}
}

func bucketClocks(c *client) {
	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 1, Window: second, Burst: 20})
	for i := range int64(20) { // two clocks that differ gain nothing, and lose nothing
		c.now -= i % 2 * 900_000
		c.admitted(1, 19-i)
		c.now += i % 2 * 900_000
	}
	c.refused(1, second)
	c.now -= 60 * minute
	c.refused(1, second)

	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 1, Window: second, Burst: 20})
	c.admitted(20, 0)
	for i := range int64(13) { // a clock that is 12 seconds ahead refills it once
		c.now += 12 * second
		if a := c.do(take(1)); a.Allowed != (i < 12) {
			c.Fatalf("take %d on the faster clock: got %v; want 12 admitted", i+1, a)
		}
		c.now -= 12 * second
		c.do(take(0))
	}
	c.refused(1, second)
}

func bucketRates(c *client) {
	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 1, Window: minute, Burst: 5})
	c.admitted(5, 0)
	c.limit.Max, c.limit.Burst = 600, 100 // a better plan
	c.admitted(95, 0)
	c.refused(1, second/10)

	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 100, Window: second, Burst: 100})
	c.admitted(100, 0)
	c.limit.Max = 1 // a worse one
	c.refused(1, second)
	c.now += 2 * second
	c.admitted(2, 0)
}

func bucketRefunds(c *client) {
	c.start(storage.Limit{Algorithm: storage.Bucket, Max: 100, Window: 100 * second, Burst: 100})
	first, last := c.admitted(50, 50).Mark, c.admitted(50, 0).Mark
	c.leaves(c.change(-50, first), 50)
	c.now += 49 * second
	c.admitted(99, 0)
	c.leaves(c.change(-50, last), 1) // the rest of it has been refilled

	c.now += 100 * second
	c.admitted(90, 10)
	last = c.admitted(10, 0).Mark
	c.now += 20 * second
	c.leaves(c.change(-10, last), 30) // the bucket was never near full, so none of it has
}

func block(c *client) {
	c.admitted(2, 1)
	c.leaves(c.blockFor(10*second), 0)
	c.leaves(c.blockFor(second), 0)
	c.refused(1, 10*second)
	c.refused(2, minute) // the window is no shorter
	c.now += 10 * second
	c.admitted(1, 0)
	c.refused(1, 50*second)

	c.leaves(c.blockFor(year), 0)
	c.now += 2 * minute
	c.leaves(c.change(-1, ending(c.now)), 0)
	c.refused(0, year-2*minute) // nothing that came meanwhile has ended it
	c.leaves(reset, 3)

	c.admitted(1, 2)
	c.leaves(c.blockFor(year), 0)
	counted := c.limit
	c.limit = storage.Limit{ID: 1, Algorithm: storage.Unlimited, Max: math.MaxInt64, Window: minute}
	c.refused(1, year)
	c.limit = counted
	c.leaves(unblock, 2)
}

func lockout(c *client) {
	c.lockout = []int64{second, 60 * minute}
	c.admitted(3, 0)
	c.refused(1, minute)
	c.now += second
	c.refused(1, minute-second) // to come back too early is no new offence
	c.limit.Max = 4
	c.admitted(1, 0)
	c.refused(1, 60*minute)
	c.now += 60 * minute
	charged := c.admitted(4, 0).Mark
	c.refused(1, 60*minute)
	c.leaves(c.change(-1, charged), 1) // which takes that lockout back

	c.now += 24 * 60 * minute
	c.admitted(4, 0)
	c.refused(1, minute) // the first step again
}

func slots(c *client) {
	c.start(storage.Limit{Algorithm: storage.InFlight, Max: 2, Window: minute})
	c.lockout = []int64{year}
	renew := c.change(-1, c.admitted(1, 1).Mark)
	renew.Changes = append(renew.Changes, c.change(1, storage.Mark{}).Changes...)
	c.admitted(9, 0) // by an instance that then dies
	c.now += 2*minute - 1
	c.refused(1, second)
	charged := c.do(renew).Mark
	c.now++
	c.leaves(peek, 1)
	c.leaves(c.change(-1, charged), 2)
}

func keepsEnd(c *client) {
	for _, algorithm := range []storage.Algorithm{storage.Fixed, storage.Sliding} {
		c.start(storage.Limit{Algorithm: algorithm, Max: 2, Window: 60 * minute})
		c.admitted(1, 1)
		c.limit.Window = second
		c.now += minute
		if a := c.admitted(1, 0); a.Wait/second != 59*60 {
			c.Fatalf("got %v; want the window to end in 59 minutes", a)
		}
	}
}

func severalLimits(c *client) {
	c.limit.Max = 10
	c.others = []storage.Limit{{ID: 1, Max: 2, Window: second}, {ID: 2, Algorithm: storage.Bucket, Max: 1, Window: minute, Burst: 3}}
	c.admitted(2, 8)
	c.leaves(take(1), 8) // the second refuses
	c.now += second
	c.leaves(take(2), 8) // the third does
	c.admitted(1, 7)

	c.others = nil
	c.leaves(reset, 10) // which clears those that it does not name
	c.limit = storage.Limit{ID: 2, Algorithm: storage.Bucket, Max: 1, Window: minute, Burst: 3}
	c.leaves(peek, 3)
}

func repeats(c *client) {
	c.limit.Max, c.others = 11, []storage.Limit{{ID: 1, Algorithm: storage.InFlight, Max: 9, Window: minute}}
	if a := c.do(storage.Op{Cost: 2, Repeats: 2}); !a.Allowed || a.Remaining != 5 {
		c.Fatalf("three takes of 2: got %v; want 5 remaining", a)
	}
	if a := c.do(storage.Op{Cost: 2, Repeats: 6}); a.Allowed || a.Remaining != 1 || a.Usages[1].Remaining != 4 {
		c.Fatalf("seven more: got %v, and %d slots; want two of them admitted", a, a.Usages[1].Remaining)
	}
}

func fullRecord(c *client) {
	limitOf := func(i int) storage.Limit { return storage.Limit{ID: uint32(i), Max: 3, Window: int64(100-i) * minute} }
	for i := range storage.MostCounts + 1 {
		c.limit = limitOf(i)
		if a := c.admitted(1, 2); a.Dropped != (i == storage.MostCounts) {
			c.Fatalf("limit %d: Dropped is %v", i+1, a.Dropped)
		}
	}
	for i := range storage.MostCounts + 1 {
		c.limit = limitOf(i)
		if i == storage.MostCounts-1 { // of the others, it ends soonest
			c.leaves(peek, 3)
		} else {
			c.leaves(peek, 2)
		}
	}
}

func quota(c *client) {
	c.start(storage.Limit{Algorithm: storage.Calendar, Period: core.Day, Window: 24 * 60 * minute, Max: 3})
	c.limit.Anchor = (c.now/second + 60) * second
	grant := c.change(2, storage.Mark{})
	grant.Kind = storage.Grant
	c.leaves(grant, 5)
	for _, passes := range []bool{false, true, false} {
		op := take(1)
		op.Thresholds = []int64{40}
		if a := c.do(op); a.Passed != passes {
			c.Fatalf("got %v, which passed a threshold: %v; want %v", a, a.Passed, passes)
		}
	}
	c.limit.Anchor += minute
	c.refused(3, c.limit.Anchor-c.now)
	c.limit.Soft = true
	c.admitted(3, 0)
	c.now = c.limit.Anchor
	c.leaves(peek, 3)
}
