package behaviour

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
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

type limits = []limiter.Limit

var clientKey = limiter.IPKey(netip.MustParseAddr(client))

// standing returns what is left under each limit.
func standing(t *testing.T, l *limiter.Limiter, key limiter.Key) string {
	t.Helper()
	results, err := l.Inspect(t.Context(), key)
	testserver.Must(t, err)
	var left []string
	for _, r := range results {
		left = append(left, fmt.Sprint(r.Remaining))
	}
	return strings.Join(left, " ")
}

func retryAfter(s server, r request) string { return header(s.send(r), "Retry-After") }

func TestSeveralLimitsAreAllOrNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "plan", Storage: store, Limits: limits{{Max: 25, Window: time.Hour, Name: "hourly"}, {Max: 10, Window: time.Second}}})
		s := behind(l.Handler(), ok)
		equal(t, race(200, get(), s), 10)
		equal(t, standing(t, l, clientKey), "15 0")
		equal(t, limitHeaders(s.send(get())), "Limit: 10 | Remaining: 0 | Reset: 1 | Retry-After: 1")
		time.Sleep(time.Second)
		equal(t, race(200, get(), s), 10)
		time.Sleep(time.Second)
		equal(t, race(200, get(), s), 5)
		equal(t, standing(t, l, clientKey), "0 5")
		res, _ := l.TakeKey(t.Context(), clientKey)
		equal(t, res, limiter.Result{Limiter: "plan", Name: "hourly", Limit: 25, Used: 25, Window: time.Hour, Reset: 3598 * time.Second, RetryAfter: 3598 * time.Second})
	})
}

func TestTheLongestWaitIsReported(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		s := limited(limiter.Config{Storage: store, Limits: limits{{Max: 1, Window: time.Minute}, {Max: 1, Window: time.Hour}, {Max: 9, Window: 9 * time.Hour}}})
		s.send(get())
		equal(t, retryAfter(s, get())+" "+retryAfter(s, get()), "3600 3600")
	})
}

func TestEveryKindIsExactFromThreeInstances(t *testing.T) {
	redis := testserver.StartRedis(t)
	for name, plan := range map[string]limits{
		"two equal": {{Max: 40, Window: time.Hour}, {Max: 40, Window: 2 * time.Hour}},
		"bucket":    {{Max: 1, Window: time.Hour, Burst: 40}},
		"calendar":  {{Max: 40, Period: limiter.Year}},
		"in flight": {{Max: 40, InFlight: true}},
		"all":       {{Max: 90, InFlight: true}, {Max: 40, Period: limiter.Year}, {Max: 1, Window: time.Hour, Burst: 41}, {Max: 50, Window: time.Hour}},
	} {
		var instances []*limiter.Limiter
		for range 3 {
			instances = append(instances, mustLimiter(t, limiter.Config{Name: name, Limits: plan, Storage: testserver.Storage(t, redis.Addr), StorageTimeout: patient}))
		}
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for i := range 600 {
			wg.Go(func() {
				if hold, err := instances[i%3].Reserve(t.Context(), clientKey, 1); err == nil && hold.Allowed {
					admitted.Add(1)
				}
			})
		}
		wg.Wait()
		if admitted.Load() != 40 {
			t.Errorf("%s: %d admitted, want 40", name, admitted.Load())
		}
		if name == "all" {
			equal(t, standing(t, instances[0], clientKey), "50 0 1 10")
		}
	}
}

// uneven is a store whose calls take random times, so that they overtake each other.
type uneven struct {
	mu     sync.Mutex
	random *rand.Rand
	states map[string]storage.State
}

func (u *uneven) travel() {
	u.mu.Lock()
	delay := time.Duration(u.random.IntN(1<<u.random.IntN(17))) * time.Microsecond
	u.mu.Unlock()
	time.Sleep(delay)
}

// unevenClient is one instance's connection.
type unevenClient struct{ *uneven }

func (c *unevenClient) Apply(_ context.Context, key string, op storage.Op) (res storage.Result, _ error) {
	c.travel()
	defer c.travel()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.states[key], res = storage.Apply(c.states[key], op)
	return res, nil
}

func TestRacingRequestsGetTheLastOfSeveralLimits(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			store := &uneven{random: rand.New(rand.NewPCG(seed, 1)), states: map[string]storage.State{}}
			most := 1 + store.random.IntN(4)
			plan := limits{{Max: most, Window: time.Hour}, {Max: most, Window: 2 * time.Hour}, {Max: most + store.random.IntN(2), Period: limiter.Year}}
			var admitted atomic.Int64
			var wg sync.WaitGroup
			for range 4 {
				l := mustLimiter(t, limiter.Config{Name: "race", Limits: plan, Counter: &unevenClient{store}})
				for range 1 + seed%3 {
					wg.Go(func() {
						store.travel()
						if res, _ := l.TakeKey(t.Context(), clientKey); res.Allowed {
							admitted.Add(1)
						}
					})
				}
			}
			wg.Wait()
			if int(admitted.Load()) != most {
				t.Fatalf("seed %d: %d admitted, want %d", seed, admitted.Load(), most)
			}
			results, _ := mustLimiter(t, limiter.Config{Name: "race", Limits: plan, Counter: &unevenClient{store}}).Inspect(t.Context(), clientKey)
			equal(t, [...]int{results[0].Used, results[1].Used, results[2].Used}, [...]int{most, most, most})
		})
	}
}

func TestAnAdmittedRequestIsOneCall(t *testing.T) {
	redis := testserver.StartRedis(t)
	plan := limits{{Max: 10, Window: time.Hour}, {Max: 100, Period: limiter.Month}, {Max: 1, Burst: 20}}
	for name, cfg := range map[string]limiter.Config{"list": {Limits: plan}, "callback": {LimitsFunc: func(*fiber.Ctx) limits { return plan }}} {
		cfg.Name, cfg.Storage = name, testserver.Storage(t, redis.Addr)
		s := limited(cfg)
		others := 0
		testserver.Eventually(t, patient, "the search for keys of format 1 to end", func() bool {
			before := redis.ScriptCalls()
			others++
			s.send(from(fmt.Sprintf("10.0.%d.%d", others/256, others%256)))
			return redis.ScriptCalls()-before == 1
		})
		before := redis.ScriptCalls()
		s.expect(t, strings.Repeat("200 ", 10), get())
		equal(t, redis.ScriptCalls()-before, 10)
	}
}

func TestBucket(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		s := limited(limiter.Config{Storage: store, Limits: limits{{Max: 10, Window: time.Minute, Burst: 3}}})
		equal(t, limitHeaders(s.send(get())), "Limit: 3 | Remaining: 2 | Reset: 6")
		s.expect(t, "200 200", get())
		equal(t, limitHeaders(s.send(get())), "Limit: 3 | Remaining: 0 | Reset: 6 | Retry-After: 6")
		admitted := 0
		for range 600 {
			time.Sleep(time.Second)
			admitted += race(1, get(), s)
		}
		equal(t, admitted, 100)
	})
}

func TestHugeBuckets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, size := range []int{1e9, 999_999_937, math.MaxInt32} {
			l := mustLimiter(t, limiter.Config{Name: "tokens", Limits: limits{{Max: size, Burst: size, Window: 30 * 24 * time.Hour}}})
			hold, _ := l.Reserve(t.Context(), clientKey, size)
			time.Sleep(15 * 24 * time.Hour)
			res, _ := l.PeekKey(t.Context(), clientKey)
			if lost := size/2 - res.Remaining; !hold.Allowed || lost < 0 || lost > size/100_000 {
				t.Errorf("%d: %+v, and %d after half the time; want it admitted, and half of the bucket refilled", size, hold, res.Remaining)
			}
		}
	})
}

func TestCalendarQuota(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) { // from 2000-01-01
		s := limited(limiter.Config{Storage: store, Limits: limits{{Max: 1, Period: limiter.Month, Zone: time.FixedZone("east", 3600)}}})
		time.Sleep(10 * 24 * time.Hour)
		for _, hours := range []int{21*24 - 1, 29 * 24, 31 * 24} {
			s.expect(t, "200", get())
			equal(t, retryAfter(s, get()), fmt.Sprint(hours*3600))
			time.Sleep(time.Duration(hours)*time.Hour - time.Millisecond)
			s.expect(t, "429", get())
			time.Sleep(time.Millisecond)
		}
	})
}

func TestANamedWindowKeepsItsEnd(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		s := limited(limiter.Config{Storage: store, LimitFunc: func(c *fiber.Ctx) limiter.Limit {
			return limiter.Limit{Name: "trial", Max: 2, Window: time.Duration(queryInt(c, "m")) * time.Minute}
		}})
		s.expect(t, "200 200", at("GET /?m=60"), at("GET /?m=1"))
		equal(t, retryAfter(s, at("GET /?m=600")), "3600")
	})
}

func TestIETFItemsForEachKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resp := limited(limiter.Config{Name: "api", Headers: limiter.IETFHeaders, Limits: limits{
			{Max: 10, Window: time.Second, Burst: 20}, {Max: 3, InFlight: true}, {Name: "quota", Max: 1000, Period: limiter.Month},
		}}).send(get())
		equal(t, header(resp, "RateLimit-Policy"), `"api";q=20;w=2, "api%-2";q=3;qu="concurrent-requests", "quota";q=1000;w=2678400`)
		equal(t, header(resp, "RateLimit"), `"api";r=19;t=1;a=19;w=1, "api%-2";r=2;t=1;a=2;w=1, "quota";r=999;t=2678400;a=999;w=2678400`)
	})
}

func TestLimitsThatMakeNoSense(t *testing.T) {
	nine := make(limits, 9)
	for i := range nine {
		nine[i] = limiter.Limit{Max: 9, Name: fmt.Sprint(i)}
	}
	for phrase, test := range map[string]struct {
		plan limits
		want string // from a callback
	}{
		"a Burst must be positive":   {limits{{Max: 1, Burst: 5, Period: limiter.Day}}, "200 429"},
		"InFlight does not go with":  {limits{{Max: 1, Burst: 5, InFlight: true}}, "200 429"},
		"both a Period and a Window": {limits{{Max: 1, Window: time.Millisecond, Period: limiter.Year}}, "200 429"},
		"a Zone but no Period":       {limits{{Max: 1, Zone: time.UTC}}, "200 429"},
		"Period is not":              {limits{{Max: 1, Period: 9}}, "200 429"},
		"over 100 years to fill":     {limits{{Max: 1, Window: 60 * 365 * 24 * time.Hour, Burst: 9}}, "200 429"},
		"would share a counter":      {limits{{Max: 5}, {Max: 1}, {Max: 3}}, "200 429"},
		"at most 8":                  {nine, "429"},
	} {
		if _, err := limiter.NewLimiter(limiter.Config{Name: "n", Limits: test.plan}); !strings.Contains(fmt.Sprint(err), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
		logs := captureLog(t)
		limited(limiter.Config{LimitsFunc: func(*fiber.Ctx) limits { return test.plan }}).expect(t, test.want, get())
		equal(t, logs.count(phrase), 1)
	}
}

func TestLimitsFunc(t *testing.T) {
	plans := map[string]limits{"free": {{Max: 1}, limiter.Unlimited}, "staff": {limiter.Unlimited}, "banned": {{Max: 9, Window: time.Hour}, {}}}
	choose := func(c *fiber.Ctx) limits { return plans[c.Get("Plan")] }
	s := limited(limiter.Config{LimitsFunc: choose})
	s.expect(t, "200 429 200 200 429", get("Plan: free"), get("Plan: free"), get("Plan: staff"), get(), get("Plan: banned"))
	limited(limiter.Config{LimitsFunc: choose, Max: 2}).expect(t, "200 200 429", get())

	t.Setenv("PLAN", "10/s, 1,000 per hour,100000/Month")
	l := mustLimiter(t, limiter.Config{LimitEnv: "PLAN", LimitsFunc: choose})
	behind(l.Handler(), ok).expect(t, "200 200 429", get("Plan: free"), get("Plan: free"), get("Plan: banned"))
	equal(t, standing(t, l, limiter.CustomKey("new")), "10 1000 100000")
}

func TestEveryKindIsPaidBack(t *testing.T) {
	for _, policy := range []limiter.Policy{limiter.FailLocal, limiter.FailOpen, limiter.FailClosed} {
		synctest.Test(t, func(t *testing.T) {
			store := &faulty{}
			cfg := limiter.Config{Name: "plan", Storage: store, OnStorageError: policy, Limits: limits{
				{Max: 100, Window: time.Hour}, {Max: 1, Window: time.Hour, Burst: 100}, {Max: 100, Period: limiter.Month}, {Max: 3, InFlight: true},
			}}
			l := mustLimiter(t, cfg)
			defer runtime.KeepAlive(l) // a limiter that is collected takes its debts with it
			before, _ := l.Reserve(t.Context(), clientKey, 10)
			store.set(refuses)
			var holds []limiter.Hold
			for range 3 {
				hold, _ := l.Reserve(t.Context(), clientKey, 10)
				holds = append(holds, hold)
			}
			testserver.Must(t, errors.Join(before.Settle(t.Context(), 4), holds[0].Settle(t.Context(), 25)))
			time.Sleep(5 * time.Minute) // the slots are renewed without the store
			store.heal()
			equal(t, standing(t, mustLimiter(t, cfg), clientKey),
				map[limiter.Policy]string{limiter.FailLocal: "61 61 61 2", limiter.FailOpen: "51 51 51 1", limiter.FailClosed: "96 96 96 3"}[policy])
			for _, hold := range holds {
				testserver.Must(t, hold.Settle(t.Context(), 0))
			}
			store.heal()
			equal(t, standing(t, mustLimiter(t, cfg), clientKey), map[bool]string{true: "96 96 96 3", false: "71 71 71 3"}[policy == limiter.FailClosed])
		})
	}
}

func TestEveryKindSurvivesAFullTable(t *testing.T) {
	for name, cfg := range map[string]limiter.Config{
		"bucket": {Limits: limits{{Max: 1, Window: time.Hour, Burst: 1}}}, "calendar": {Limits: limits{{Max: 1, Period: limiter.Year}}},
		"in flight": {Limits: limits{{Max: 1, InFlight: true}}}, "lockout": {Max: 1, Lockout: []time.Duration{time.Hour}}, "block": {Max: 9},
	} {
		cfg.Name, cfg.MaxKeys = name, 500
		l := mustLimiter(t, cfg)
		hold, _ := l.Reserve(t.Context(), clientKey, 1)
		if name == "block" {
			testserver.Must(t, l.Block(t.Context(), clientKey, time.Hour))
		}
		_, _ = l.Reserve(t.Context(), clientKey, 1)
		for i := range 5000 {
			other, _ := l.Reserve(t.Context(), limiter.UserKey(i), 1)
			testserver.Must(t, other.Settle(t.Context(), 1))
		}
		if res, _ := l.PeekKey(t.Context(), clientKey); res.Allowed {
			t.Errorf("%s: the flood freed the key, want it still refused", name)
		}
		runtime.KeepAlive(hold)
	}
}

func TestByRoute(t *testing.T) {
	l := mustLimiter(t, limiter.Config{Name: "routes", Max: 1, Key: limiter.ByRoute()})
	app, sub := fiber.New(), fiber.New()
	app.Use(l.Handler())
	app.Use("/users", func(c *fiber.Ctx) error { return c.Next() })
	app.Get("/users/:id<int>", ok).Get("/users/:name", ok).Post("/users/:name", ok).Get("/files/*", ok)
	sub.Get("/:id", ok)
	mount(app, "/sub", sub)
	s := serve(app)
	s.expect(t, "200 429 429 200 200", at("GET /users/1"), at("GET /USERS/2/"), at("HEAD /users/3"), at("GET /users/ada"), at("POST /users/1"))
	s.expect(t, "200 429 200 429", at("GET /files/a"), at("GET /files/b/c%3Fd"), at("GET /sub/1"), at("GET /sub/2"))
	s.expect(t, "404 429 429", at("GET /missing"), at("POST /other"), at("DELETE /users/1"))
	equal(t, standing(t, l, limiter.RouteKey(" get", "/users/:name"))+standing(t, l, limiter.RouteKey("PUT", "/users/:name")), "01")
}

// The manual recommends a bucket over a window for a service that is sized to its limit.
func TestTheBusiestSecondOfEachKind(t *testing.T) {
	busiest := func(cfg limiter.Config) (most int) {
		synctest.Test(t, func(t *testing.T) {
			s := limited(cfg)
			s.send(get()) // opens a window, whose end the rest then crowd
			time.Sleep(990 * time.Millisecond)
			for range 100 {
				most += race(20, get(), s)
				time.Sleep(10 * time.Millisecond)
			}
		})
		return most
	}
	equal(t, busiest(limiter.Config{Max: 10, Window: "1s"}), 19)
	equal(t, busiest(limiter.Config{Max: 10, Window: "1s", LimiterMiddleware: limiter.SlidingWindow{}}), 19)
	equal(t, busiest(limiter.Config{Limits: limits{{Max: 10, Window: time.Second, Burst: 1}}}), 10)
}

func TestRetryAfterSpeaksForTheLimiterThatRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app := fiber.New()
		app.Use(limiter.New(limiter.Config{Max: 1, Window: "1s"}), limiter.New(limiter.Config{Max: 1, Window: "1h"}), ok)
		s := serve(app)
		s.expect(t, "200", get())
		equal(t, retryAfter(s, get()), "1")
		time.Sleep(time.Second)
		equal(t, retryAfter(s, get()), "3599")
	})
}

func TestAMisspeltPlanGetsTheDefaultLimit(t *testing.T) {
	plans := map[string]limits{"empty": {}, "enterprise": {limiter.Unlimited}}
	logs := captureLog(t)
	s := limited(limiter.Config{Window: "1h", LimitsFunc: func(c *fiber.Ctx) limits { return plans[c.Get("Plan")] }})
	s.expect(t, strings.Repeat("200 ", 9), get("Plan: enterprise"))
	equal(t, logs.count("\n"), 0)
	s.expect(t, "200 200 200 200 200 429", get("Plan: empty"), get("Plan: entreprise"))
	equal(t, retryAfter(s, get()), "3600")
	equal(t, logs.count("return Unlimited"), 1)
}

func TestACostAboveTheWholeLimitIsNotToldToRetry(t *testing.T) {
	const tooLarge = `429 {"error":"The request is too large for the rate limit","code":"REQUEST_TOO_LARGE"}`
	cost := func(c *fiber.Ctx) int { return queryInt(c, "cost") }
	show := func(s server, cost int) string {
		resp := s.send(at(fmt.Sprint("GET /?cost=", cost)))
		return fmt.Sprint(resp.StatusCode(), " ", string(resp.Body()), header(resp, "Retry-After"))
	}
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		for name, cfg := range map[string]limiter.Config{
			"window":            {Max: 10},
			"sliding":           {Max: 10, LimiterMiddleware: limiter.SlidingWindow{}},
			"bucket":            {Limits: limits{{Max: 100, Window: time.Hour, Burst: 10}}},
			"fixed wait":        {Max: 10, RetryAfter: time.Minute, Message: "Slow down"},
			"lockout":           {Max: 10, Lockout: []time.Duration{time.Hour}},
			"among longer ones": {Limits: limits{{Max: 20, Period: limiter.Year}, {Max: 10}, {Max: 15, Window: time.Hour}, {Max: 1, InFlight: true}}},
		} {
			cfg.Name, cfg.Cost, cfg.Storage = name, cost, store
			s := limited(cfg)
			equal(t, show(s, 10), "200 ok")
			equal(t, show(s, 11), tooLarge)
			equal(t, header(s.send(at("GET /?cost=11")), "RateLimit-Limit"), "10")
			if got := show(s, 10); !strings.Contains(got, `"RATE_LIMITED","retryAfter"`) {
				t.Errorf("%s: a cost that fits later got %s, want an ordinary refusal", name, got)
			}
		}
	})

	ownFormat := fiber.Config{ErrorHandler: func(c *fiber.Ctx, err error) error {
		res, _ := limiter.ResultOf(c)
		return c.SendString(fmt.Sprint(err, ": ", res.TooLarge))
	}}
	equal(t, show(limited(limiter.Config{Cost: cost, ReturnError: true}, ownFormat), 6), "429 The request is too large for the rate limit: true")
}
