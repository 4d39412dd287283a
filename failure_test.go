package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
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

// patient is a timeout that a busy test machine does not reach.
const patient = 10 * time.Second

var errRefused = errors.New("connection refused")

// fault stands before each call to a faulty store. Bytes replace a Get's answer.
type fault func(ctx context.Context, key string) ([]byte, error)

func refuses(context.Context, string) ([]byte, error) { return nil, errRefused }
func garbles(context.Context, string) ([]byte, error) { return []byte("not ours"), nil }
func panics(context.Context, string) ([]byte, error)  { panic("driver") }

func hangs(ctx context.Context, _ string) ([]byte, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func slow(context.Context, string) ([]byte, error) {
	time.Sleep(80 * time.Millisecond)
	return nil, nil
}

// faulty is a driver that can be made to fail. Its other methods are nil: the
// limiter must never close or reset a store.
type faulty struct {
	fiber.Storage
	fault atomic.Pointer[fault]
	calls atomic.Int64
	mu    sync.Mutex
	rows  map[string][]byte
}

func (f *faulty) set(with fault) { f.fault.Store(&with) }

func (f *faulty) before(ctx context.Context, key string) ([]byte, error) {
	f.calls.Add(1)
	if with := f.fault.Load(); with != nil && *with != nil {
		return (*with)(ctx, key)
	}
	return nil, nil
}

func (f *faulty) GetWithContext(ctx context.Context, key string) ([]byte, error) {
	if value, err := f.before(ctx, key); value != nil || err != nil {
		return value, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.rows[key], nil
}

func (f *faulty) SetWithContext(ctx context.Context, key string, value []byte, _ time.Duration) error {
	if _, err := f.before(ctx, key); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.rows == nil {
		f.rows = map[string][]byte{}
	}
	f.rows[key] = value
	return nil
}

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
		before := store.calls.Load()
		for range 100 {
			start := time.Now()
			s.expect(t, "200", get())
			equal(t, time.Since(start), 0)
			time.Sleep(50 * time.Millisecond)
		}
		equal(t, store.calls.Load()-before, 10) // probes in five seconds

		before = store.calls.Load()
		time.Sleep(time.Hour)
		equal(t, store.calls.Load(), before) // none without requests

		store.set(nil)
		s.send(get())
		synctest.Wait()
		s.send(get())
		equal(t, len(store.rows), 2) // the probe's and the client's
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
		s, start := limited(limiter.Config{Storage: store}), time.Now()
		waiting := make(chan int)
		go func() { waiting <- race(100, get(), s) }()
		synctest.Wait()
		s.expect(t, "200", from("198.51.100.9"))
		equal(t, time.Since(start), 0)
		equal(t, len(store.rows), 1)
		equal(t, <-waiting, 5)
		equal(t, time.Since(start), 250*time.Millisecond)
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

func TestFourInstancesOnRedis(t *testing.T) {
	redis := testserver.StartRedis(t)
	var instances []server
	for range 4 {
		instances = append(instances, limited(limiter.Config{Max: 1000, Storage: testserver.Storage(t, redis.Addr), StorageTimeout: patient}))
	}
	equal(t, race(4000, get(), instances...), 1000)
}

func TestRefusedFloodSparesRedis(t *testing.T) {
	redis := testserver.StartRedis(t)
	store := testserver.Storage(t, redis.Addr)
	testserver.Must(t, store.Conn().Ping(t.Context()).Err()) // connect outside the bubble
	synctest.Test(t, func(t *testing.T) {
		cfg := limiter.Config{Name: "api", Max: 1, Key: limiter.ByHeader("K"), Storage: store}
		l, other := mustLimiter(t, cfg), mustLimiter(t, cfg)
		s, key := behind(l.Handler(), ok), limiter.HeaderKey("K", "k")
		s.expect(t, "200 429 429 429 429", get("K: k"))
		equal(t, redis.ScriptCalls(), 2)

		_, err := other.ResetKey(t.Context(), key)
		testserver.Must(t, err)
		s.expect(t, "429", get("K: k"))
		time.Sleep(time.Second)
		s.expect(t, "200 429", get("K: k"))
		_, err = l.ResetKey(t.Context(), key)
		testserver.Must(t, err)
		s.expect(t, "200", get("K: k"))

		cfg.SkipFailedRequests = true
		before := redis.ScriptCalls()
		limited(cfg).expect(t, "429 429 429", get("K: k"))
		equal(t, redis.ScriptCalls()-before, 3)
	})
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestLimitersAreSmallAndLeaveNothing(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		limited(limiter.Config{Storage: store}).send(get())
		heap, goroutines := heapInUse(), runtime.NumGoroutine()
		handlers := make([]fiber.Handler, 1000)
		for i := range handlers {
			handlers[i] = limiter.New(limiter.Config{Storage: store})
			behind(handlers[i], ok).send(get())
		}
		if each := (heapInUse() - heap) / 1000; each > 64<<10 {
			t.Errorf("an idle limiter takes %d bytes", each)
		}
		runtime.KeepAlive(handlers)
		testserver.Eventually(t, patient, "the heap and goroutines to return", func() bool {
			return heapInUse()-heap < 1<<20 && runtime.NumGoroutine() <= goroutines
		})
	})
}

func TestFloodOfKeys(t *testing.T) {
	s := limited(limiter.Config{Max: 1, MaxKeys: 500, Key: limiter.ByHeader("K")})
	s.expect(t, "200 429", get("K: refused"))
	s.expect(t, "200", get("K: quiet"))
	for i := range 5000 {
		s.send(get(fmt.Sprint("K: ", i)))
	}
	s.expect(t, "429 200 200 429", get("K: refused"), get("K: quiet"), get("K: newcomer"))
}
