// Package storagetest is the conformance suite for a [storage.Counter].
package storagetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/limiter/limiter/storage"
)

const (
	second = 1_000_000
	minute = 60 * second
	year   = 365 * 24 * 60 * minute
)

// Run tests a backend. Pass several Counters on one store to test that they
// count as one, as the instances of a program must. The suite uses keys of its
// own, moves the clock through Op.At, and never sleeps.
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
		{"BucketRates", bucketRates}, {"BucketRefunds", bucketRefunds}, {"Block", block}, {"Lockout", lockout}, {"Slots", slots},
		{"Quota", quota}, {"SeveralLimits", severalLimits}, {"Repeats", repeats}, {"FullRecord", fullRecord},
		{"Concurrent", concurrent}, {"ConcurrentRefunds", concurrentRefunds}, {"Model", randomTimelines},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := &client{T: t, instances: instances}
			c.start(storage.Limit{Max: 3, Window: minute})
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
	limit     storage.Limit
	others    []storage.Limit
	lockout   []int64
	now       int64
}

func newKey() string { return "test_" + strings.ToLower(rand.Text()) }

// start begins again with a new key.
func (c *client) start(limit storage.Limit) {
	c.key, c.limit, c.others, c.lockout = newKey(), limit, nil, nil
	c.now = max(c.now, time.Now().UnixMicro())
}

// answer is a Result, and the standing under the client's limit.
type answer struct {
	storage.Result
	storage.Usage
}

func (a answer) String() string {
	return fmt.Sprintf("allowed %v, blocked %v, %d used, %d remaining, a wait of %d µs", a.Allowed, a.Blocked, a.Used, a.Remaining, a.Wait)
}

func (c *client) apply(key string, op storage.Op) (answer, error) {
	op.At, op.Limits, op.Lockout = c.now, append([]storage.Limit{c.limit}, c.others...), c.lockout
	res, err := c.instances[int(c.calls.Add(1))%len(c.instances)].Apply(context.Background(), key, op)
	if err == nil && len(res.Usages) != len(op.Limits) {
		err = errors.New("the Counter must return the Result that storage.Apply gave")
	}
	if err != nil {
		return answer{}, err
	}
	return answer{res, res.Usages[0]}, nil
}

func (c *client) do(op storage.Op) answer {
	c.Helper()
	a, err := c.apply(c.key, op)
	if err != nil {
		c.Fatal(err)
	}
	return a
}

var (
	peek    = storage.Op{Kind: storage.Peek, Cost: 1}
	reset   = storage.Op{Kind: storage.Reset, Cost: 1}
	unblock = storage.Op{Kind: storage.Unblock, Cost: 1}
)

func take(cost int64) storage.Op { return storage.Op{Kind: storage.Take, Cost: cost} }

func (c *client) change(amount int64, mark storage.Mark) storage.Op {
	limit := c.limit
	return storage.Op{Kind: storage.Adjust, Changes: []storage.Change{{Limit: &limit, Amount: amount, Mark: mark}}}
}

func (c *client) blockFor(length int64) storage.Op {
	return storage.Op{Kind: storage.Block, Penalty: storage.Penalty{BlockedUntil: c.now + length}}
}

func ending(end int64) storage.Mark { return storage.Mark{Time: end} }

func (c *client) admitted(cost, remaining int64) answer {
	c.Helper()
	a := c.do(take(cost))
	if !a.Allowed || a.Remaining != remaining {
		c.Fatalf("take %d: got %v; want it admitted with %d remaining", cost, a, remaining)
	}
	return a
}

func (c *client) refused(cost, wait int64) {
	c.Helper()
	if a := c.do(take(cost)); a.Allowed || a.Wait != wait {
		c.Fatalf("take %d: got %v; want it refused for %d µs", cost, a, wait)
	}
}

func (c *client) leaves(op storage.Op, remaining int64) {
	c.Helper()
	if a := c.do(op); a.Remaining != remaining {
		c.Fatalf("operation %d: got %v; want %d remaining", op.Kind, a, remaining)
	}
}

func limit(c *client) {
	c.admitted(1, 2)
	c.now += 20 * second
	c.admitted(1, 1)
	c.admitted(1, 0)
	c.refused(1, 40*second)
	c.now += 40*second - 1
	c.refused(1, 1)
	c.now++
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
			c.now += 6 * second
		}
	}
}

func cost(c *client) {
	c.limit.Max = 10
	c.refused(11, minute)
	c.admitted(0, 10)
	c.now += second // neither of those opened the window
	c.admitted(8, 2)
	c.refused(5, minute)
	c.admitted(2, 0)
	c.admitted(0, 0)
}

func changedMax(c *client) {
	c.limit.Max = 5
	c.admitted(5, 0)
	c.refused(1, minute)
	c.limit.Max = 10
	c.admitted(5, 0)
	c.limit.Max = 2
	c.refused(1, minute)
	c.limit.Max = 0
	c.refused(0, minute)
}

func peekAndReset(c *client) {
	c.leaves(reset, 3)
	c.leaves(peek, 3)
	c.admitted(3, 0)
	if res := c.do(peek); res.Allowed {
		c.Fatalf("peek at a spent key: got %v", res)
	}
	c.leaves(reset, 3)
	c.admitted(1, 2)
}

func refund(c *client) {
	charged := c.admitted(2, 1).Mark
	c.leaves(c.change(-1, charged), 2)
	c.leaves(c.change(-5, charged), 3)
	c.admitted(1, 2)
	c.now += minute
	c.leaves(c.change(-1, charged), 3)
	c.admitted(3, 0)
	c.leaves(c.change(-1, charged), 0)
	c.refused(1, minute)
}

func sliding(c *client) {
	c.limit.Algorithm, c.limit.Max = storage.Sliding, 10
	c.admitted(10, 0)
	c.refused(1, minute+1)
	c.now += minute + 30*second // half of the ten are in view
	c.admitted(5, 0)
	c.refused(1, 1)
	c.now++
	c.admitted(1, 0)
	c.refused(1, 6*second)
	c.now += 2 * minute
	c.admitted(10, 0)
}

func slidingRefund(c *client) {
	c.limit.Algorithm, c.limit.Max = storage.Sliding, 10
	charged := c.admitted(10, 0).Mark
	c.now += minute + 30*second
	c.admitted(2, 3)
	c.leaves(c.change(-4, charged), 5)
	c.now += minute
	c.leaves(c.change(-4, charged), 9)
}

func charge(c *client) {
	end := c.now + 10*second
	c.leaves(c.change(2, ending(end)), 1) // opens the caller's window
	c.leaves(c.change(2, ending(end+second)), 0)
	c.refused(1, 10*second)
	c.leaves(c.change(-1, ending(end)), 0) // it was one over
	c.now = end
	c.leaves(c.change(2, ending(end)), 3)

	c.admitted(3, 0)
	guessed := c.change(-1, ending(c.now+second)) // its take had no answer
	guessed.Guessed = true
	c.leaves(guessed, 1)
	c.now += second
	c.leaves(guessed, 1)

	c.start(storage.Limit{Algorithm: storage.Sliding, Max: 10, Window: minute})
	c.leaves(c.change(10, ending(c.now-30*second)), 5) // half of it is still in view
	c.leaves(c.change(10, ending(c.now-minute)), 5)
}

func extremes(c *client) {
	for _, window := range []int64{1000, 500_000, 100_000 * second, year, 100 * year} {
		c.start(storage.Limit{Max: 1, Window: window})
		c.admitted(1, 0)
		c.now += window - 1
		c.refused(1, 1)
		c.now++
		c.admitted(1, 0)
	}
	c.start(storage.Limit{Max: math.MaxInt64, Window: minute})
	c.admitted(1, math.MaxInt64-1)
	c.admitted(1<<52, math.MaxInt64-1-1<<52)
	c.start(storage.Limit{Algorithm: storage.Sliding, Max: 1 << 40, Window: year})
	c.refused(math.MaxInt64, year)
	c.admitted(1<<40, 0)
	c.now += year + year/2
	c.admitted(1<<39, 0)
}

func clockStepsBack(c *client) {
	c.admitted(2, 1)
	c.now -= 5 // overtaken on the way
	c.admitted(1, 0)
	c.now -= 60 * minute
	c.refused(1, minute)
	c.now += 61*minute + 5 // nobody is freed early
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
	c.limit.Max = 1000
	var seen [2][1000]atomic.Bool
	keys := [2]string{c.key, newKey()}
	admitted := c.race(5000, func(i int) (bool, error) {
		res, err := c.apply(keys[i%2], take(1))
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
	c.limit.Max = 300
	kept := c.race(1000, func(i int) (bool, error) {
		res, err := c.apply(c.key, take(3))
		if res.Allowed && i%2 == 0 {
			_, err = c.apply(c.key, c.change(-3, res.Mark))
		}
		return res.Allowed && i%2 == 1, err
	})
	if kept > 100 {
		c.Fatalf("kept %d takes of 3 with a limit of 300", kept)
	}
	c.leaves(peek, 300-3*kept)
}
