package behaviour

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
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

// These are the places where features meet on one key.

func mustReserve(t *testing.T, l *limiter.Limiter, cost int, plan ...limiter.Limit) limiter.Hold {
	t.Helper()
	hold, err := l.Reserve(t.Context(), clientKey, cost, plan...)
	testserver.Must(t, err)
	return hold
}

// drain takes from the client's key until it is refused, and returns how often that worked.
func drain(t *testing.T, l *limiter.Limiter, plan ...limiter.Limit) (admitted int) {
	t.Helper()
	for admitted < 1000 && mustReserve(t, l, 1, plan...).Allowed {
		admitted++
	}
	return admitted
}

func TestBucketsOfDifferentRatesShareOneCount(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l, admitted := mustLimiter(t, limiter.Config{Name: "api", Storage: store}), 0
		for range 3000 {
			for _, size := range []int{100, 50} {
				if mustReserve(t, l, 1, limiter.Limit{Max: size, Burst: size}).Allowed {
					admitted++
				}
			}
			time.Sleep(time.Millisecond)
		}
		equal(t, admitted, 104)

		equal(t, drain(t, l, limiter.Limit{Max: 100, Window: time.Second, Burst: 100}), 100)
		equal(t, drain(t, l, limiter.Limit{Max: 1, Window: time.Second, Burst: 100}), 0)
	})
}

func TestRefundsCreateNoTokens(t *testing.T) {
	for _, rest := range []int{50, 49, 25} {
		onFakeClock(t, func(t *testing.T, store fiber.Storage) {
			l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Limits: limits{{Max: 1, Window: time.Second, Burst: 100}}})
			first, second := mustReserve(t, l, 50), mustReserve(t, l, 50)
			testserver.Must(t, first.Settle(t.Context(), 0))
			time.Sleep(time.Duration(rest) * time.Second)
			admitted := drain(t, l)
			testserver.Must(t, second.Settle(t.Context(), 0))
			equal(t, admitted+drain(t, l), 100)
		})
	}
}

func TestABlockHoldsUnderEveryConfig(t *testing.T) {
	unlimited := func(*fiber.Ctx) limiter.Limit { return limiter.Unlimited }
	configs := []limiter.Config{
		{}, {Window: "1h"}, {Limits: limits{{Max: 5}, {Max: 9, Period: limiter.Day}}}, {Lockout: []time.Duration{time.Minute}},
		{LimiterMiddleware: limiter.SlidingWindow{}}, {LimitFunc: unlimited},
	}
	for i, blocker := range configs {
		synctest.Test(t, func(t *testing.T) {
			blocker.Name, blocker.Storage = "api", &faulty{}
			testserver.Must(t, mustLimiter(t, blocker).Block(t.Context(), clientKey, 30*24*time.Hour))
			for k, cfg := range configs {
				cfg.Name, cfg.Storage = "api", blocker.Storage
				if got := retryAfter(limited(cfg), get()); got != "2592000" {
					t.Errorf("blocked under Config %d, and told under %d to retry after %q; want 30 days", i, k, got)
				}
			}
		})
	}
}

func TestAnUnlimitedCustomerInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, OnStorageError: limiter.FailClosed, LimitFunc: func(*fiber.Ctx) limiter.Limit { return limiter.Unlimited }})
		s := behind(l.Handler(), ok)
		equal(t, limitHeaders(s.send(get())), "")
		store.set(refuses)
		s.expect(t, "200 200", get())
		_ = l.Block(t.Context(), clientKey, time.Hour)
		equal(t, limitHeaders(s.send(get())), "Retry-After: 3600")
		store.heal()
	})
}

func TestABlockInAnOutageHoldsUnderEveryPolicy(t *testing.T) {
	for _, policy := range []limiter.Policy{limiter.FailLocal, limiter.FailOpen, limiter.FailClosed} {
		synctest.Test(t, func(t *testing.T) {
			store := &faulty{}
			l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, OnStorageError: policy})
			store.set(refuses)
			_ = l.Block(t.Context(), clientKey, time.Hour)
			behind(l.Handler(), ok).expect(t, "429", get())
			store.heal()
		})
	}
}

func TestBlockingAgainInAnOutageTakesNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store})
		store.set(hangs)
		_ = l.Block(t.Context(), clientKey, time.Hour)
		var growths []int64 // a leak shows in each round, and what earlier tests left running does not
		for range 3 {
			before := heapInUse()
			for range 10_000 {
				_ = l.Block(context.Background(), clientKey, time.Hour)
			}
			growths = append(growths, heapInUse()-before)
		}
		if grown := slices.Min(growths); grown > 200<<10 {
			t.Errorf("the heap grew by %d bytes, want next to none", grown)
		}
		store.heal()
		runtime.KeepAlive(l)
	})
}

func TestAResetNeedsNoLimits(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		plan := limits{{Max: 1, Window: time.Hour}, {Max: 1, Period: limiter.Year}}
		cfg := limiter.Config{Name: "api", Storage: store, SkipFailedRequests: true, LimitsFunc: func(*fiber.Ctx) limits { return plan }}
		l := mustLimiter(t, cfg)
		admin := l
		if store != nil {
			admin = mustLimiter(t, cfg)
		}
		s := behind(l.Handler(), ok)
		s.expect(t, "200 429", get())
		_, err := admin.ResetKey(t.Context(), clientKey)
		testserver.Must(t, err)
		s.expect(t, "200", get())
	})
}

func TestALargeCostThatIsRefusedTakesNothingMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &uneven{random: rand.New(rand.NewPCG(1, 1)), states: map[string]storage.State{}}
		cfg := limiter.Config{Name: "api", Limits: limits{{Max: 1000, Window: time.Hour}, {Max: 500, Window: 2 * time.Hour}}}
		cfg.Counter = &unevenClient{store}
		large := mustLimiter(t, cfg)
		cfg.Counter = &unevenClient{store}
		small := mustLimiter(t, cfg)
		var wg sync.WaitGroup
		wg.Go(func() {
			for range 300 {
				mustReserve(t, large, 1000)
			}
		})
		refused := 0
		for range 100 {
			hold := mustReserve(t, small, 1)
			testserver.Must(t, hold.Settle(t.Context(), 0))
			if !hold.Allowed {
				refused++
			}
		}
		wg.Wait()
		equal(t, refused, 0)
	})
}

func TestMaxKeysCountsKeys(t *testing.T) {
	const keys = 5000
	l := mustLimiter(t, limiter.Config{Name: "api", MaxKeys: keys, Limits: limits{{Max: 9, Window: time.Hour}, {Max: 9, Window: 2 * time.Hour}, {Max: 9, Window: 3 * time.Hour}}})
	for key := range keys {
		_, _ = l.TakeKey(t.Context(), limiter.UserKey(key))
	}
	lost := 0
	for key := range keys {
		if standing(t, l, limiter.UserKey(key)) != "8 8 8" {
			lost++
		}
	}
	equal(t, lost, 0)
}

func TestAWaiterSeesRoomThatIsMadeEarly(t *testing.T) {
	month := limiter.Limit{Max: 1, Period: limiter.Month}
	for name, makeRoom := range map[string]func(*limiter.Limiter, limiter.Hold){
		"Settle": func(_ *limiter.Limiter, h limiter.Hold) { _ = h.Settle(context.Background(), 0) },
		"reset":  func(l *limiter.Limiter, _ limiter.Hold) { _, _ = l.ResetKey(context.Background(), clientKey) },
	} {
		for _, elsewhere := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				cfg := limiter.Config{Name: "api", Storage: &faulty{}, Limits: limits{month}}
				l := mustLimiter(t, cfg)
				other, want := l, 1500*time.Millisecond
				if elsewhere {
					other, want = mustLimiter(t, cfg), 2*time.Second
				}
				hold, start := mustReserve(t, other, 1), time.Now()
				time.AfterFunc(1500*time.Millisecond, func() { makeRoom(other, hold) })
				testserver.Must(t, l.Wait(t.Context(), clientKey, 1))
				if waited := time.Since(start); waited != want {
					t.Errorf("%s: waited %v, want %v", name, waited, want)
				}
			})
		}
	}
}

func TestAWaiterWithALargerPlanIsNotHeldUp(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Limits: limits{{Max: 1, Period: limiter.Month}}})
		mustReserve(t, l, 1)
		go func() { _ = l.Wait(t.Context(), clientKey, 1) }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		equal(t, l.Wait(ctx, clientKey, 1, limiter.Limit{Max: 2, Period: limiter.Month}), nil)
	})
}

func TestWaitKeepsUpWithAFastBucket(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Limits: limits{{Max: 900, Window: time.Second, Burst: 1}}})
		turns := -1
		for start := time.Now(); time.Since(start) < time.Second; turns++ {
			testserver.Must(t, l.Wait(t.Context(), clientKey, 1))
		}
		equal(t, turns, 900)
	})
}

func TestCorrectLoginsAtOnceLeaveNoLockout(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		login := func(*fiber.Ctx) error { time.Sleep(time.Second); return nil }
		s := behind(limiter.New(limiter.Config{Max: 5, Storage: store, SkipSuccessfulRequests: true, Lockout: []time.Duration{15 * time.Minute}}), login)
		equal(t, race(6, get(), s), 5)
		s.expect(t, "200", get())
	})
}

func TestABusySlotIsNoOffence(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Lockout: []time.Duration{time.Hour}, Limits: limits{{Max: 1, InFlight: true}, {Max: 9}}})
		first := mustReserve(t, l, 1)
		if hold := mustReserve(t, l, 1); hold.Blocked {
			t.Errorf("got %+v, want no lockout for a busy slot", hold.Result)
		}
		testserver.Must(t, first.Settle(t.Context(), 1))
		if hold := mustReserve(t, l, 1); !hold.Allowed {
			t.Errorf("got %+v, want the slot that was freed", hold.Result)
		}
	})
}

func TestALockoutLastsOnlyForItsStep(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Lockout: []time.Duration{time.Second, 99 * 24 * time.Hour}})
		small := limiter.Limit{Max: 1, Period: limiter.Month}
		equal(t, drain(t, l, small), 1)
		time.Sleep(time.Minute)
		equal(t, mustReserve(t, l, 1, small).Reset, 31*24*time.Hour-time.Minute) // and not the next step
		if hold := mustReserve(t, l, 1, limiter.Limit{Max: 2, Period: limiter.Month}); !hold.Allowed {
			t.Errorf("got %+v, want a larger plan to admit it", hold.Result)
		}
	})
}

// stalling is a Counter whose calls run when a stall ends, however late.
type stalling struct {
	unevenClient
	until atomic.Pointer[time.Time]
}

func (s *stalling) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	if until := s.until.Load(); until != nil {
		time.Sleep(time.Until(*until))
	}
	return s.unevenClient.Apply(ctx, key, op)
}

func TestAStallWhileASlotIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &stalling{unevenClient: unevenClient{&uneven{random: rand.New(rand.NewPCG(1, 1)), states: map[string]storage.State{}}}}
		cfg := limiter.Config{Name: "api", Counter: store, Limits: limits{{Max: 5, InFlight: true}}}
		hold := mustReserve(t, mustLimiter(t, cfg), 1)
		time.Sleep(time.Minute - 200*time.Millisecond)
		until := time.Now().Add(1700 * time.Millisecond)
		store.until.Store(&until)
		time.Sleep(20 * time.Second)
		equal(t, standing(t, mustLimiter(t, cfg), clientKey), "4")
		testserver.Must(t, hold.Settle(t.Context(), 1))
		equal(t, standing(t, mustLimiter(t, cfg), clientKey), "5")
	})
}

func TestShuttingAnAppDownFreesItsSlots(t *testing.T) {
	cfg := limiter.Config{Name: "streams", Storage: testserver.Storage(t, testserver.StartRedis(t).Addr), Limits: limits{{Max: 3, InFlight: true}}}
	app, entered, leave := fiber.New(), make(chan struct{}), make(chan struct{})
	defer close(leave)
	app.Use(limiter.New(cfg))
	app.Get("/", ok).Get("/long", func(*fiber.Ctx) error {
		close(entered)
		<-leave
		return nil
	})
	url := start(t, app)
	fetch(t, url)
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	testserver.Must(t, err)
	defer conn.Close()
	_, _ = fmt.Fprint(conn, "GET /long HTTP/1.1\r\nHost: test\r\n\r\n")
	<-entered
	equal(t, standing(t, mustLimiter(t, cfg), loopback), "2")
	_ = app.ShutdownWithTimeout(50 * time.Millisecond) // the request outlasts it
	equal(t, standing(t, mustLimiter(t, cfg), loopback), "3")
}
