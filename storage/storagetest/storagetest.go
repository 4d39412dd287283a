// Package storagetest is the conformance suite for a [storage.Counter].
package storagetest

import (
	"context"
	"crypto/rand"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/limiter/limiter/storage"
)

const (
	second = 1000
	minute = 60 * second
	year   = 365 * 24 * 60 * minute
)

// Run tests a backend. Pass several Counters on one store to test that they
// count as one, as the instances of a program must. The suite uses keys of its
// own, moves the clock through Op.Now, and never sleeps.
func Run(t *testing.T, instances ...storage.Counter) {
	t.Helper()
	if len(instances) == 0 {
		t.Fatal("storagetest: Run needs a Counter")
	}
	for _, test := range []struct {
		name string
		run  func(*client)
	}{
		{"Limit", limit}, {"SteadyTraffic", steadyTraffic}, {"Cost", cost}, {"ChangedMax", changedMax},
		{"PeekAndReset", peekAndReset}, {"Refund", refund}, {"Sliding", sliding}, {"SlidingRefund", slidingRefund},
		{"Charge", charge}, {"Extremes", extremes}, {"ClockStepsBack", clockStepsBack},
		{"KeepsEnd", keepsEnd}, {"Bucket", bucket}, {"BucketDebt", bucketDebt}, {"FastBucket", fastBucket}, {"BucketClocks", bucketClocks},
		{"Block", block}, {"Lockout", lockout}, {"Slots", slots},
		{"Concurrent", concurrent}, {"ConcurrentRefunds", concurrentRefunds}, {"Model", randomTimelines},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := &client{T: t, instances: instances}
			c.start(storage.Op{Max: 3, Window: minute})
			test.run(c)
		})
	}
}

// client is one key on a timeline.
type client struct {
	*testing.T
	instances []storage.Counter
	calls     atomic.Int64
	key       string
	op        storage.Op
}

func newKey() string { return "test_" + strings.ToLower(rand.Text()) }

// start begins again with a new key.
func (c *client) start(op storage.Op) {
	op.Now = max(c.op.Now, time.Now().UnixMilli())
	c.key, c.op = newKey(), op
}

func (c *client) apply(key string, kind storage.Kind, cost, charged int64) (storage.Result, error) {
	op := c.op
	op.Kind, op.Cost, op.Charged = kind, cost, charged
	return c.instances[int(c.calls.Add(1))%len(c.instances)].Apply(context.Background(), key, op)
}

func (c *client) do(kind storage.Kind, cost, charged int64) storage.Result {
	c.Helper()
	res, err := c.apply(c.key, kind, cost, charged)
	if err != nil {
		c.Fatal(err)
	}
	return res
}

func (c *client) admitted(cost, remaining int64) storage.Result {
	c.Helper()
	res := c.do(storage.Take, cost, 0)
	if !res.Allowed || res.Remaining != remaining {
		c.Fatalf("take %d: got %+v, want it admitted with %d remaining", cost, res, remaining)
	}
	return res
}

func (c *client) refused(cost, retryIn int64) {
	c.Helper()
	if res := c.do(storage.Take, cost, 0); res.Allowed || res.RetryIn != retryIn {
		c.Fatalf("take %d: got %+v, want it refused for %d ms", cost, res, retryIn)
	}
}

func (c *client) leaves(kind storage.Kind, cost, charged, remaining int64) {
	c.Helper()
	if res := c.do(kind, cost, charged); res.Remaining != remaining {
		c.Fatalf("operation %d: got %+v, want %d remaining", kind, res, remaining)
	}
}

func limit(c *client) {
	c.admitted(1, 2)
	c.op.Now += 20 * second
	c.admitted(1, 1)
	c.admitted(1, 0)
	c.refused(1, 40*second)
	c.op.Now += 40*second - 1
	c.refused(1, 1)
	c.op.Now++
	c.admitted(1, 2)
	c.key = newKey()
	c.admitted(1, 2)
}

func steadyTraffic(c *client) {
	for range 3 {
		for i := range int64(10) {
			if i < 3 {
				c.admitted(1, 2-i)
			} else {
				c.refused(1, minute-i*6*second)
			}
			c.op.Now += 6 * second
		}
	}
}

func cost(c *client) {
	c.op.Max = 10
	c.refused(11, minute)
	c.admitted(0, 10)
	c.op.Now += second // neither of those opened the window
	c.admitted(8, 2)
	c.refused(5, minute)
	c.admitted(2, 0)
	c.admitted(0, 0)
}

func changedMax(c *client) {
	c.op.Max = 5
	c.admitted(5, 0)
	c.refused(1, minute)
	c.op.Max = 10
	c.admitted(5, 0)
	c.op.Max = 2
	c.refused(1, minute)
	c.op.Max = 0
	c.refused(0, minute)
}

func peekAndReset(c *client) {
	c.leaves(storage.Reset, 1, 0, 3)
	c.leaves(storage.Peek, 1, 0, 3)
	c.admitted(3, 0)
	if res := c.do(storage.Peek, 1, 0); res.Allowed {
		c.Fatalf("peek at a spent key: got %+v", res)
	}
	c.leaves(storage.Reset, 1, 0, 3)
	c.admitted(1, 2)
}

func refund(c *client) {
	charged := c.admitted(2, 1).State.End
	c.leaves(storage.Refund, 1, charged, 2)
	c.leaves(storage.Refund, 5, charged, 3)
	c.admitted(1, 2)
	c.op.Now += minute
	c.leaves(storage.Refund, 1, charged, 3)
	c.admitted(3, 0)
	c.leaves(storage.Refund, 1, charged, 0)
	c.refused(1, minute)
}

func sliding(c *client) {
	c.op.Sliding, c.op.Max = true, 10
	c.admitted(10, 0)
	c.refused(1, minute+1)
	c.op.Now += minute + 30*second // half of the ten are in view
	c.admitted(5, 0)
	c.refused(1, 1)
	c.op.Now++
	c.admitted(1, 0)
	c.refused(1, 6*second)
	c.op.Now += 2 * minute
	c.admitted(10, 0)
}

func slidingRefund(c *client) {
	c.op.Sliding, c.op.Max = true, 10
	charged := c.admitted(10, 0).State.End
	c.op.Now += minute + 30*second
	c.admitted(2, 3)
	c.leaves(storage.Refund, 4, charged, 5)
	c.op.Now += minute
	c.leaves(storage.Refund, 4, charged, 9)
}

func charge(c *client) {
	end := c.op.Now + 10*second
	c.leaves(storage.Charge, 2, end, 1) // opens the caller's window
	c.leaves(storage.Charge, 2, end+second, 0)
	c.refused(1, 10*second)
	c.leaves(storage.Refund, 1, end, 0) // it was one over
	c.op.Now = end
	c.leaves(storage.Charge, 2, end, 3)

	c.start(storage.Op{Max: 10, Window: minute, Sliding: true})
	c.leaves(storage.Charge, 10, c.op.Now-30*second, 5) // half of it is still in view
	c.leaves(storage.Charge, 10, c.op.Now-minute, 5)
}

func extremes(c *client) {
	for _, window := range []int64{1, 500, 100_000_000 - second, year, 100 * year} {
		c.start(storage.Op{Max: 1, Window: window})
		c.admitted(1, 0)
		c.op.Now += window - 1
		c.refused(1, 1)
		c.op.Now++
		c.admitted(1, 0)
	}
	c.start(storage.Op{Max: math.MaxInt64, Window: minute})
	c.admitted(1, math.MaxInt64-1)
	c.admitted(1<<52, math.MaxInt64-1-1<<52)
	c.start(storage.Op{Max: 1 << 40, Window: year, Sliding: true})
	c.refused(math.MaxInt64, year)
	c.admitted(1<<40, 0)
	c.op.Now += year + year/2
	c.admitted(1<<39, 0)
}

func clockStepsBack(c *client) {
	c.admitted(2, 1)
	c.op.Now -= 5 // overtaken on the way
	c.admitted(1, 0)
	c.op.Now -= 60 * minute
	c.refused(1, minute)
	c.op.Now += minute
	c.admitted(1, 2)
}

// race runs each from many goroutines at once, and returns how often it said true.
func (c *client) race(n int, each func(i int) (bool, error)) int64 {
	var yes, next atomic.Int64
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				if ok, err := each(i); err != nil {
					c.Error(err)
					return
				} else if ok {
					yes.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return yes.Load()
}

func concurrent(c *client) {
	c.op.Max = 1000
	var seen [2][1000]atomic.Bool
	keys := [2]string{c.key, newKey()}
	admitted := c.race(5000, func(i int) (bool, error) {
		res, err := c.apply(keys[i%2], storage.Take, 1, 0)
		if res.Allowed && (res.Remaining < 0 || res.Remaining >= 1000 || seen[i%2][res.Remaining].Swap(true)) {
			c.Errorf("%d remaining is out of range, or was given twice", res.Remaining)
		}
		return res.Allowed, err
	})
	if admitted != 2000 {
		c.Fatalf("admitted %d on two keys with a limit of 1000", admitted)
	}
}

func concurrentRefunds(c *client) {
	c.op.Max = 300
	kept := c.race(1000, func(i int) (bool, error) {
		res, err := c.apply(c.key, storage.Take, 3, 0)
		if res.Allowed && i%2 == 0 {
			_, err = c.apply(c.key, storage.Refund, 3, res.State.End)
		}
		return res.Allowed && i%2 == 1, err
	})
	if kept > 100 {
		c.Fatalf("kept %d takes of 3 with a limit of 300", kept)
	}
	c.leaves(storage.Peek, 1, 0, 300-3*kept)
}
