package behaviour

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// steady sends n requests, a millisecond apart, and counts those admitted.
func steady(n int, r request, s server) (admitted int) {
	for range n {
		admitted += race(1, r, s)
		time.Sleep(time.Millisecond)
	}
	synctest.Wait()
	return admitted
}

func TestPrepaySparesTheStoreOnlyForBusyKeys(t *testing.T) {
	for name, test := range map[string]struct {
		limits  limits
		prepays bool
	}{
		"window": {limits{{Max: 1e6}}, true}, "bucket and month": {limits{{Max: 10, Burst: 1e6}, {Max: 1e6, Period: limiter.Month}}, true},
		"small": {limits{{Max: 500}}, false}, "in flight": {limits{{Max: 1e6}, {Max: 1e6, InFlight: true}}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := &faulty{}
			l := mustLimiter(t, limiter.Config{Name: "api", Limits: test.limits, Storage: store, Prepay: true})
			s := behind(l.Handler(), ok)
			equal(t, steady(400, get(), s), 400)
			if calls := store.calls.Load(); calls < 80 != test.prepays {
				t.Errorf("%s: %d reads and writes for 400 requests, want few: %v", name, calls, test.prepays)
			}
			time.Sleep(time.Second)
			last := test.limits[len(test.limits)-1]
			if !last.InFlight {
				wantUsed(t, l, clientKey, 400, last)
			}
			before := store.calls.Load()
			for range 10 {
				s.send(get())
				time.Sleep(100 * time.Millisecond)
			}
			if calls := store.calls.Load() - before; calls != 20 && !last.InFlight {
				t.Errorf("%s: %d reads and writes for 10 quiet requests, want 20", name, calls)
			}
		})
	}
}

func TestPrepaidRequestsHaveTrueFiguresAndHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := mustLimiter(t, limiter.Config{Name: "api", Max: 100_000, Storage: &faulty{}, Prepay: true})
		s := behind(l.Handler(), ok)
		steady(2000, get(), s)
		equal(t, limitHeaders(s.send(get())), "Limit: 100000 | Remaining: 97999 | Reset: 58")
		hold, err := l.Reserve(t.Context(), clientKey, 10)
		testserver.Must(t, err)
		testserver.Must(t, hold.Settle(t.Context(), 3))
		testserver.Must(t, l.Shutdown(t.Context()))
		wantUsed(t, l, clientKey, 2004)
	})
}

func TestUnitsThatLieElsewhereAreNoOffence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n notices
		cfg := n.watch(limiter.Config{Limits: monthly(10_000), Storage: &faulty{}, Prepay: true, Lockout: []time.Duration{time.Hour}})
		holder, other := mustLimiter(t, cfg), mustLimiter(t, cfg)
		steady(100, get(), behind(holder.Handler(), ok))
		res, _ := other.PeekKey(t.Context(), clientKey)
		unused := res.Used - 100
		if unused <= 0 || unused > 100 {
			t.Fatalf("%d units are unused, want some, and at most 1%%", unused)
		}
		hold, _ := other.Reserve(t.Context(), clientKey, res.Remaining)
		equal(t, hold.Allowed, true)
		res, _ = other.TakeKey(t.Context(), clientKey)
		equal(t, fmt.Sprint(res.Allowed, res.Blocked, res.RetryAfter), "false false 1s")
		time.Sleep(time.Second)
		n.want(t, "192.0.2.1: 80% of 10000", other, holder)

		equal(t, steady(200, get(), behind(other.Handler(), ok)), unused)
		n.want(t, "192.0.2.1: 100% of 10000", other)
		res, _ = other.PeekKey(t.Context(), clientKey)
		equal(t, res.Blocked, true)
	})
}

func TestABlockEndsPrepaying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := limiter.Config{Name: "api", Max: 1e6, Storage: &faulty{}, Prepay: true}
		here, there := mustLimiter(t, cfg), mustLimiter(t, cfg)
		servers := []server{behind(here.Handler(), ok), behind(there.Handler(), ok)}
		steady(100, get(), servers[0])
		steady(100, get(), servers[1])
		testserver.Must(t, here.Block(t.Context(), clientKey, time.Hour))
		servers[0].expect(t, "429", get())
		time.Sleep(time.Second)
		servers[1].expect(t, "429", get())
	})
}

// The bubble fails the test if a goroutine is left in it.
func TestPrepayingFloodOfKeysLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		l := mustLimiter(t, limiter.Config{Name: "api", Max: 1e6, Storage: store, Prepay: true})
		const keys = 20_000
		for key := range keys {
			for range 8 {
				_, _ = l.TakeKey(t.Context(), limiter.UserKey(key))
			}
		}
		synctest.Wait()
		before := store.calls.Load()
		time.Sleep(time.Second)
		synctest.Wait()
		if purses := (store.calls.Load() - before) / 2; purses < 10_000 || purses > 16_384 {
			t.Errorf("%d keys gave units back, want at most 16384", purses)
		}
	})
}

func TestPrepayingInstancesAdmitExactlyTheLimit(t *testing.T) {
	redis := testserver.StartRedis(t)
	var instances []server
	var orgs []*limiter.Limiter
	for range 3 {
		user, org := nested(t, testserver.Storage(t, redis.Addr),
			limiter.Config{Max: 5000, Window: "1h", Prepay: true, StorageTimeout: patient},
			limiter.Config{Limits: monthly(1e6), Prepay: true, StorageTimeout: patient})
		instances, orgs = append(instances, behind(limiter.All(user, org), ok)), append(orgs, org)
	}
	admitted := 0
	testserver.Eventually(t, patient, "the whole limit to be admitted", func() bool {
		for range 200 {
			admitted += race(30, ann, instances...)
		}
		return admitted >= 5000
	})
	for _, org := range orgs {
		testserver.Must(t, org.Shutdown(t.Context()))
	}
	equal(t, admitted+race(100, ann, instances...), 5000)
	wantUsed(t, orgs[0], acmeKey, 5000)
}

func TestUnitsPrepaidUnderOneLimitChangeNothingUnderAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n notices
		l := mustLimiter(t, n.watch(limiter.Config{Storage: &faulty{}, Prepay: true}))
		searches, exports := limiter.Limit{Max: 1e6}, limiter.Limit{Max: 5, Period: limiter.Month}
		var res limiter.Result
		for range 6 {
			res, _ = l.TakeKey(t.Context(), clientKey, exports)
			for range 100 {
				_, _ = l.TakeKey(t.Context(), clientKey, searches)
				time.Sleep(time.Millisecond)
			}
		}
		if res.Allowed || res.RetryAfter < time.Hour {
			t.Errorf("the sixth export got %+v, want it to wait for the next month", res)
		}
		n.want(t, "192.0.2.1: 100% of 5, 192.0.2.1: 80% of 5", l)
	})
}
