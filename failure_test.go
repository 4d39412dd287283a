package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/storage"
)

func TestPolicies(t *testing.T) {
	for name, with := range map[string]fault{"refuses": refuses, "hangs": hangs, "garbles": garbles, "panics": panics} {
		for policy, want := range map[limiter.Policy]string{
			limiter.FailLocal: "200 200 429 429 429", limiter.FailOpen: "200 200 200 200 200", limiter.FailClosed: "503 503 503 503 503",
		} {
			t.Run(fmt.Sprint(name, policy), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					store := &faulty{}
					cfg := limiter.Config{Name: "api", Max: 10, Storage: store, OnStorageError: policy}
					equal(t, race(7, get(), limited(cfg)), 7) // on another instance
					s := limited(cfg)
					s.expect(t, "200", get())
					store.set(with)
					start := time.Now()
					s.expect(t, want, get())
					if waited := time.Since(start); waited > 3*250*time.Millisecond {
						t.Errorf("five requests waited %v", waited)
					}
					time.Sleep(time.Second) // for the probe to end
				})
			})
		}
	}
}

func TestFailClosedAnswer(t *testing.T) {
	store := &faulty{}
	store.set(refuses)
	cfg := limiter.Config{Storage: store, OnStorageError: limiter.FailClosed, LimitReached: ok}
	resp := limited(cfg).send(get())
	equal(t, limitHeaders(resp), "Retry-After: 1")
	equal(t, string(resp.Body()), `{"error":"Service Unavailable","code":"RATE_LIMIT_UNAVAILABLE","retryAfter":1}`)
	cfg.DryRun = true
	limited(cfg).expect(t, "200", get())
}

func TestOutageAndReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, seen, logs := &faulty{}, new(recorder), captureLog(t)
		s := limited(limiter.Config{Max: 1000, Storage: store, Observer: seen})
		store.set(hangs)
		s.expect(t, "200 200 200", get())
		synctest.Wait()
		before := store.calls.Load()
		for range 100 {
			start := time.Now()
			s.expect(t, "200", get())
			equal(t, time.Since(start), 0)
			time.Sleep(50 * time.Millisecond)
		}
		equal(t, store.calls.Load()-before, 9) // further probes in five seconds

		before = store.calls.Load()
		time.Sleep(time.Hour)
		equal(t, store.calls.Load(), before) // none without requests

		store.set(nil)
		s.send(get())
		synctest.Wait()
		s.send(get())
		equal(t, store.size(), 2) // the probe's and the client's
		equal(t, logs.count("lost its store"), 1)
		equal(t, logs.count("back, and counts"), 1)
		equal(t, seen.storageKinds(), "[0 0 1 0 2]")
	})
}

func TestFlappingStoreGivesNoFreshBudgets(t *testing.T) {
	store := &faulty{}
	s, admitted := limited(limiter.Config{Max: 10, Storage: store}), 0
	for i := range 300 {
		store.set([]fault{nil, refuses, refuses}[i%3])
		admitted += race(1, get(), s)
	}
	equal(t, admitted, 19) // ten in the store, and nine in all the outages together
}

func TestSlowStoreStaysExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, seen := &faulty{}, new(recorder)
		store.set(slow)
		s := limited(limiter.Config{Max: 500, Storage: store, Observer: seen})
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { admitted.Add(int64(race(100, get(), s))) })
			time.Sleep(30 * time.Millisecond)
		}
		wg.Wait()
		equal(t, admitted.Load(), 500)
		equal(t, seen.storageKinds(), "[]")
	})
}

// The driver here ignores its context, as those without one must.
func TestStallOnOneKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, release := &faulty{}, make(chan struct{})
		defer close(release)
		var stuck atomic.Pointer[string]
		store.set(func(_ context.Context, key string) ([]byte, error) {
			if stuck.CompareAndSwap(nil, &key); *stuck.Load() == key {
				<-release
			}
			return nil, nil
		})
		seen := new(recorder)
		s, start := limited(limiter.Config{Storage: store, Observer: seen}), time.Now()
		waiting := make(chan int)
		go func() { waiting <- race(100, get(), s) }()
		synctest.Wait()
		s.expect(t, "200", from("198.51.100.9"))
		equal(t, time.Since(start), 0)
		equal(t, store.size(), 1)
		equal(t, <-waiting, 5)
		equal(t, time.Since(start), 250*time.Millisecond)

		// However hard that key is tried, it is not an outage for the others.
		synctest.Wait()
		s.expect(t, "429 429 429 429 429 429", get())
		s.expect(t, "200", from("198.51.100.9"))
		equal(t, seen.decisions[len(seen.decisions)-1].Degraded, false)
	})
}

func TestIncrementFunc(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var count int64
		l := mustLimiter(t, limiter.Config{Name: "n", Max: 3, Counter: storage.IncrementFunc(
			func(ctx context.Context, _ string, window time.Duration) (int64, time.Time, error) {
				if count++; count > 2 {
					<-ctx.Done()
				}
				return count, time.Now().Add(window / 2), ctx.Err()
			})})
		s, start := behind(l.Handler(), ok), time.Now()
		equal(t, limitHeaders(s.send(get())), "Limit: 3 | Remaining: 2 | Reset: 30")
		_, err := l.PeekKey(t.Context(), limiter.CustomKey("k"))
		equal(t, errors.Is(err, errors.ErrUnsupported), true)
		s.expect(t, "200 200 429", get())
		equal(t, time.Since(start), 500*time.Millisecond)
	})
}
