package behaviour

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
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
					if waited := time.Since(start); waited > 1100*time.Millisecond {
						t.Errorf("five requests waited %v, want at most 1.1 s", waited)
					}
					store.heal()
				})
			})
		}
	}
}

func TestFailClosedAnswer(t *testing.T) { synctest.Test(t, failClosedAnswer) }

func failClosedAnswer(t *testing.T) {
	store := &faulty{}
	defer store.heal()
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
		s := limited(limiter.Config{Name: "api", Max: 1000, Storage: store, Observer: seen})
		other := limited(limiter.Config{Name: "other", Storage: store})
		store.set(hangs)
		s.expect(t, "200", get())
		start, before := time.Now(), store.calls.Load()
		for range 100 {
			s.expect(t, "200", get())
			other.send(get())
			time.Sleep(50 * time.Millisecond)
		}
		synctest.Wait()
		equal(t, time.Since(start), 5*time.Second)
		equal(t, store.calls.Load()-before, 10) // probes

		store.heal()
		equal(t, remaining(limited(limiter.Config{Name: "api", Max: 1000, Storage: store}), get()), "898")
		before = store.calls.Load()
		time.Sleep(time.Hour)
		equal(t, store.calls.Load(), before)
		equal(t, logs.count("lost its store"), 1)
		equal(t, logs.count("back, and counts"), 1)
		equal(t, seen.sortedStorageKinds(), "failed, down, recovered")
	})
}

func TestFlappingStoreGivesNoFreshBudgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		s, admitted := limited(limiter.Config{Max: 10, Window: "1h", Storage: store}), 0
		for i := range 300 {
			store.set([]fault{nil, refuses, refuses}[i%3])
			admitted += race(1, get(), s)
			time.Sleep(time.Duration(i%5) * 300 * time.Millisecond)
		}
		equal(t, admitted, 10)
		store.heal()
	})
}

func TestSuccessesBetweenOutagesForgiveNoFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		s, failures := outcomes(limiter.Config{Max: 5, Window: "1h", Storage: store, SkipSuccessfulRequests: true}), 0
		for range 6 {
			store.set(refuses)
			for range 10 {
				if s.send(at("GET /status")).StatusCode() == 400 {
					failures++
				}
			}
			store.heal()
			for range 5 {
				s.send(at("GET /ok"))
			}
		}
		equal(t, failures, 5)
	})
}

func TestAResetElsewhereHoldsInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		cfg := limiter.Config{Name: "api", Key: limiter.ByHeader("K"), Storage: store}
		s := limited(cfg)
		s.expect(t, "200 200 200 200 200 429", get("K: k"))
		_, err := mustLimiter(t, cfg).ResetKey(t.Context(), limiter.HeaderKey("K", "k"))
		testserver.Must(t, err)
		s.expect(t, "200", get("K: k"))
		store.set(refuses)
		s.expect(t, "200 200 200 200 429", get("K: k"))
		store.heal()
	})
}

func TestWhatCanNeverFitIsRefusedUnderEveryPolicy(t *testing.T) {
	for _, policy := range []limiter.Policy{limiter.FailLocal, limiter.FailOpen, limiter.FailClosed} {
		synctest.Test(t, func(t *testing.T) {
			store := &faulty{}
			store.set(refuses)
			limited(limiter.Config{LimitFunc: refuseAll, Storage: store, OnStorageError: policy}).expect(t, "429 429", get())
			limited(limiter.Config{Cost: func(*fiber.Ctx) int { return 6 }, Storage: store, OnStorageError: policy}).expect(t, "429", get())
			store.heal()
		})
	}
}

func TestImpatientCallersStillNoticeAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, seen := &faulty{}, new(recorder)
		l := mustLimiter(t, limiter.Config{Name: "jobs", Storage: store, Observer: seen})
		store.set(hangs)
		var errs []error
		for range 6 {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			_, err := l.TakeKey(ctx, limiter.CustomKey("k"))
			cancel()
			errs = append(errs, err)
			time.Sleep(240 * time.Millisecond)
		}
		store.heal()
		res, _ := l.PeekKey(t.Context(), limiter.CustomKey("k"))
		equal(t, errs[2], context.DeadlineExceeded)
		equal(t, errs[3], nil)
		equal(t, res.Remaining, 2) // only the three that were admitted
		equal(t, seen.sortedStorageKinds(), "failed, down, recovered")
	})
}

type panicking struct{}

func (panicking) OnDecision(limiter.Decision)    { panic("decision") }
func (panicking) OnStorage(limiter.StorageEvent) { panic("storage") }

func TestAnObserverThatPanics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, logs := &faulty{}, captureLog(t)
		s := limited(limiter.Config{Max: 3, Storage: store, Observer: panicking{}})
		for range 2 {
			store.set(refuses)
			s.expect(t, "200", get())
			synctest.Wait()
			store.heal()
		}
		s.expect(t, "200 429", get())
		equal(t, logs.count("the Observer panicked"), 1)
		equal(t, logs.count("back, and counts"), 2)
	})
}

// The timeout fires at every point of a call's life.
func TestTimeoutsRaceWithCalls(t *testing.T) { synctest.Test(t, timeoutsRaceWithCalls) }

func timeoutsRaceWithCalls(t *testing.T) {
	store := &faulty{}
	store.set(func(context.Context, string) ([]byte, error) {
		time.Sleep(time.Duration(store.calls.Load()%13) * 100 * time.Microsecond)
		return nil, nil
	})
	captureLog(t)
	for i := range 100 {
		s := limited(limiter.Config{Name: fmt.Sprint(i), Max: 10, Storage: &struct{ *faulty }{store}, StorageTimeout: time.Millisecond})
		if admitted := race(10, get(), s); admitted != 10 {
			t.Fatalf("%d admitted, want all 10", admitted)
		}
	}
	store.heal()
}

func TestManyCallersOnOneKeyOfACounter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen := new(recorder)
		s := limited(limiter.Config{Max: 500, Counter: &rowLock{turn: make(chan struct{}, 1)}, Observer: seen})
		equal(t, race(900, get(), s), 500)
		equal(t, seen.storageKinds(), "no event")
	})
}

// rowLock is a Counter of one key on a database, whose calls queue for the row.
type rowLock struct {
	turn  chan struct{}
	state storage.State
}

func (r *rowLock) Apply(ctx context.Context, _ string, op storage.Op) (res storage.Result, err error) {
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return res, ctx.Err()
	}
	time.Sleep(5 * time.Millisecond)
	r.state, res = storage.Apply(r.state, op)
	<-r.turn
	return res, nil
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
		equal(t, seen.storageKinds(), "no event")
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
		if waited := time.Since(start); waited != time.Second && waited != 1100*time.Millisecond {
			t.Errorf("waited %v, want the timeout, and a step more if another call had started the timer", waited)
		}

		// However hard that key is tried, it is not an outage for the others.
		synctest.Wait()
		s.expect(t, "429 429 429 429 429 429", get())
		s.expect(t, "200", from("198.51.100.9"))
		if last := seen.decisions[len(seen.decisions)-1]; last.Degraded {
			t.Errorf("got %+v, want another client counted in the store", last.Result)
		}
	})
}

func TestIncrementFunc(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var hung atomic.Bool
		var clients string
		counts := map[string]int64{}
		l := mustLimiter(t, limiter.Config{Name: "n", Max: 3, Counter: storage.IncrementFunc(
			func(ctx context.Context, key string, window time.Duration) (int64, time.Time, error) {
				if hung.Load() {
					deadline, _ := ctx.Deadline()
					time.Sleep(time.Until(deadline))
					return 0, time.Time{}, errRefused
				}
				mu.Lock()
				defer mu.Unlock()
				clients = cmp.Or(clients, key)
				counts[key]++
				return counts[key], time.Now().Add(window / 2), nil
			})})
		s, start := behind(l.Handler(), ok), time.Now()
		equal(t, limitHeaders(s.send(get())), "Limit: 3 | Remaining: 2 | Reset: 30")
		_, err := l.PeekKey(t.Context(), limiter.CustomKey("k"))
		wantErrorIs(t, err, errors.ErrUnsupported)
		s.expect(t, "200", get())
		hung.Store(true)
		s.expect(t, "200 429", get())
		if waited := time.Since(start); waited > 1100*time.Millisecond {
			t.Errorf("the requests waited %v, want at most 1.1 s", waited)
		}
		hung.Store(false)
		time.Sleep(3 * time.Second)
		mu.Lock()
		defer mu.Unlock()
		equal(t, counts[clients], 3) // the one admitted in the outage is paid back
	})
}

func TestShutdownWritesBackOrSaysWhatWasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		cfg := limiter.Config{Name: "api", Storage: store, Limits: limits{{Max: 9}, {Max: 9, InFlight: true}}}
		l := mustLimiter(t, cfg)
		hold := mustReserve(t, l, 2)
		store.set(refuses)
		mustReserve(t, l, 3)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := l.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "of 1 keys") {
			t.Errorf("in the outage: got %v, want it to name one key", err)
		}
		time.AfterFunc(5*time.Second, func() { store.set(nil) })
		testserver.Must(t, l.Shutdown(t.Context()))
		equal(t, standing(t, mustLimiter(t, cfg), clientKey), "4 9")

		other := mustReserve(t, mustLimiter(t, cfg), 0)
		testserver.Must(t, hold.Settle(t.Context(), 2)) // its slot is not freed twice
		equal(t, standing(t, l, clientKey), "4 8")
		testserver.Must(t, other.Settle(t.Context(), 0))
		store.heal()
	})
}

func TestShutdownWaitsForCallsWhoseCallersHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		cfg := limiter.Config{Name: "api", Storage: store, Limits: limits{{Max: 9}, {Max: 9, InFlight: true}}}
		l := mustLimiter(t, cfg)
		cfg.Storage = &faulty{rowsOf: store}
		other := mustLimiter(t, cfg)
		hold := mustReserve(t, l, 5)
		store.set(slow)

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		testserver.Must(t, hold.Settle(ended, 2))
		testserver.Must(t, l.Shutdown(t.Context()))
		equal(t, standing(t, other, clientKey), "7 9")
		time.Sleep(time.Second)

		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := l.Reserve(brief, clientKey, 3)
		wantErrorIs(t, err, context.DeadlineExceeded)
		testserver.Must(t, l.Shutdown(t.Context()))
		time.Sleep(100 * time.Millisecond) // the take would have landed, and its refund not yet
		equal(t, standing(t, other, clientKey), "7 9")
		store.heal()
	})
}
