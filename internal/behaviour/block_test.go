package behaviour

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func TestLockoutEscalatesAndIsForgotten(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "login", Max: 1, Window: "2m", Storage: store, Lockout: []time.Duration{time.Minute, time.Hour, 48 * time.Hour}})
		s := behind(l.Handler(), ok)
		offend := func(want time.Duration) {
			t.Helper()
			s.expect(t, "200", get())
			equal(t, retryAfter(s, get()), fmt.Sprint(want.Seconds()))
			time.Sleep(want / 2)
			equal(t, race(20, get(), s), 0) // which neither extend it nor escalate it
			time.Sleep(want/2 - time.Millisecond)
			equal(t, retryAfter(s, get()), "1")
			time.Sleep(time.Millisecond)
		}
		offend(2 * time.Minute) // the window is longer than the first step
		offend(time.Hour)
		for range 70 {
			offend(48 * time.Hour)
		}
		time.Sleep(24*time.Hour - time.Millisecond)
		offend(48 * time.Hour)
		time.Sleep(24 * time.Hour)
		offend(2 * time.Minute)

		s.expect(t, "200 429", get())
		_, err := l.ResetKey(t.Context(), clientKey)
		testserver.Must(t, err)
		offend(2 * time.Minute)
	})
}

func TestBlock(t *testing.T) {
	byPlan := func(c *fiber.Ctx) limiter.Limit {
		return limiter.Limit{Max: 3, Window: time.Duration(queryInt(c, "h", 1)) * time.Hour}
	}
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		for name, cfg := range map[string]limiter.Config{
			"fixed":     {Max: 3, Window: "1h"},
			"sliding":   {Max: 3, Window: "1h", LimiterMiddleware: limiter.SlidingWindow{}},
			"bucket":    {Limits: limits{{Max: 1, Window: time.Hour, Burst: 3}}},
			"calendar":  {Limits: limits{{Max: 3, Period: limiter.Year}}},
			"in flight": {Limits: limits{{Max: 3, InFlight: true}}},
			"several":   {Limits: limits{{Max: 3, Window: time.Hour}, {Max: 9, Window: 2 * time.Hour}}},
			"callback":  {LimitFunc: byPlan},
		} {
			cfg.Name, cfg.Storage = name, store
			l := mustLimiter(t, cfg)
			admin := l
			if store != nil {
				admin = mustLimiter(t, cfg)
			}
			s := behind(l.Handler(), ok)
			s.expect(t, "200", get())
			testserver.Must(t, errors.Join(admin.Block(t.Context(), clientKey, 5*time.Hour), admin.Block(t.Context(), clientKey, time.Second)))
			equal(t, name+limitHeaders(s.send(at("GET /?h=2"))), name+"Limit: 3 | Remaining: 0 | Reset: 18000 | Retry-After: 18000")
			res, err := l.TakeKey(t.Context(), clientKey, limiter.Limit{Max: 50, Window: 7 * time.Minute})
			if err != nil || res.Allowed || !res.Blocked {
				t.Errorf("%s: got %+v, %v; want it blocked under any limit", name, res, err)
			}
			s.expect(t, "200", from("198.51.100.9"))
			_, err = l.ResetKey(t.Context(), clientKey)
			testserver.Must(t, err)
			equal(t, name+remaining(s, get()), name+"2")
		}
	})
}

func TestAShortBlockLeavesTheWindowAsItWas(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Max: 2, Window: "1h", Storage: store})
		s := behind(l.Handler(), ok)
		s.expect(t, "200", get())
		wantError(t, "Block for 60 nanoseconds", l.Block(t.Context(), clientKey, 60))
		testserver.Must(t, l.Block(t.Context(), clientKey, time.Minute))
		equal(t, retryAfter(s, get()), "60")
		time.Sleep(time.Minute)
		s.expect(t, "200", get())
		testserver.Must(t, l.Block(t.Context(), clientKey, time.Minute))
		equal(t, retryAfter(s, get()), "3540")
	})
}

func TestARequestIsOneGetAndOneSet(t *testing.T) {
	store := &faulty{}
	s := limited(limiter.Config{Storage: store, Limits: limits{{Max: 9}, {Max: 9, Period: limiter.Month}}, Lockout: []time.Duration{time.Hour}})
	s.send(get()) // which also looks for format 1
	before := store.calls.Load()
	s.send(get())
	equal(t, store.calls.Load()-before, 2)
}

func TestBlocksAndLockoutsCrossAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, other := &faulty{}, from("198.51.100.9")
		cfg := limiter.Config{Name: "login", Max: 1, Storage: store, Lockout: []time.Duration{time.Hour}}
		l := mustLimiter(t, cfg)
		s := behind(l.Handler(), ok)
		store.set(refuses)
		wantErrorIs(t, l.Block(t.Context(), clientKey, 2*time.Hour), errRefused)
		s.expect(t, "429 200 429", get(), other)
		store.heal()
		equal(t, retryAfter(limited(cfg), get())+" "+retryAfter(limited(cfg), other), "7197 3597")
	})
}

func TestALockedOutFloodSparesRedis(t *testing.T) {
	redis := testserver.StartRedis(t)
	s := outcomes(limiter.Config{Max: 1, Storage: testserver.Storage(t, redis.Addr), SkipSuccessfulRequests: true, Lockout: []time.Duration{time.Hour}})
	start := time.Now()
	s.expect(t, "400 429", at("GET /status"))
	before := redis.ScriptCalls()
	s.expect(t, strings.Repeat("429 ", 200), at("GET /ok"))
	// A refusal is trusted for a second, so this holds at any speed.
	if calls, seconds := redis.ScriptCalls()-before, int(time.Since(start)/time.Second); calls > seconds {
		t.Errorf("200 refusals made %d calls in %d whole seconds, want at most one for each second", calls, seconds)
	}
}

func TestUnblockKeepsTheCounts(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Max: 1_000_000, Storage: store, Lockout: []time.Duration{time.Hour}})
		mustReserve(t, l, 7)
		for name, penalize := range map[string]func(){
			"a block":   func() { testserver.Must(t, l.Block(t.Context(), clientKey, time.Hour)) },
			"a lockout": func() { mustReserve(t, l, 1_000_000) },
		} {
			penalize()
			if res, _ := l.TakeKey(t.Context(), clientKey); !res.Blocked || res.Used != 7 || res.Remaining != 0 {
				t.Errorf("during %s: got %+v, want it blocked with 7 used", name, res)
			}
			testserver.Must(t, l.Unblock(t.Context(), clientKey))
			if res := mustReserve(t, l, 0); !res.Allowed || res.Used != 7 {
				t.Errorf("after %s: got %+v, want it allowed with 7 used", name, res)
			}
		}
	})
}

func TestAFullRecordIsLoggedOnce(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		logs, l := captureLog(t), mustLimiter(t, limiter.Config{Name: "api", Storage: store})
		for hours := range time.Duration(20) {
			mustReserve(t, l, 1, limiter.Limit{Max: 5, Window: (1 + hours) * time.Hour})
		}
		equal(t, logs.count("more than 16 different limits"), 1)
	})
}
