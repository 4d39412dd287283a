package behaviour

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func TestDefaults(t *testing.T) {
	app := fiber.New()
	app.Use(limiter.New(), ok)
	for _, want := range []int{200, 200, 200, 200, 200, 429} {
		resp, err := app.Test(httptest.NewRequest("GET", "/", nil))
		testserver.Must(t, err)
		equal(t, resp.StatusCode, want)
		equal(t, resp.Header.Get("RateLimit-Limit"), "5")
	}
}

func TestAnswers(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		s := limited(limiter.Config{Max: 2, Window: "15m", Storage: store})
		equal(t, limitHeaders(s.send(get())), "Limit: 2 | Remaining: 1 | Reset: 900")
		time.Sleep(1500 * time.Millisecond)
		equal(t, limitHeaders(s.send(get())), "Limit: 2 | Remaining: 0 | Reset: 899")
		resp := s.send(get())
		equal(t, resp.StatusCode(), 429)
		equal(t, limitHeaders(resp), "Limit: 2 | Remaining: 0 | Reset: 899 | Retry-After: 899")
		equal(t, string(resp.Header.ContentType()), "application/json")
		equal(t, string(resp.Body()), `{"error":"Too Many Requests","code":"RATE_LIMITED","retryAfter":899}`)
		time.Sleep(898 * time.Second)
		equal(t, limitHeaders(s.send(get())), "Limit: 2 | Remaining: 0 | Reset: 1 | Retry-After: 1")
		time.Sleep(time.Second)
		s.expect(t, "200 200 429", get())
	})
}

func TestWindowsHold(t *testing.T) {
	for _, window := range []time.Duration{500 * time.Millisecond, 365 * 24 * time.Hour} {
		onFakeClock(t, func(t *testing.T, store fiber.Storage) {
			s := limited(limiter.Config{Max: 2, Expiration: window, Storage: store})
			for range 3 { // steady traffic over the limit
				for _, want := range []string{"200", "200", "429", "429", "429"} {
					s.expect(t, want, get())
					time.Sleep(window / 5)
				}
			}
		})
	}
}

func TestSlidingWindow(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		s := limited(limiter.Config{Max: 4, Storage: store, LimiterMiddleware: limiter.SlidingWindow{}})
		s.expect(t, "200 200 200 200", get())
		equal(t, limitHeaders(s.send(get())), "Limit: 4 | Remaining: 0 | Reset: 61 | Retry-After: 61")
		time.Sleep(60 * time.Second)
		s.expect(t, "429", get())
		time.Sleep(time.Second)
		s.expect(t, "200 429", get())
		time.Sleep(30 * time.Second)
		s.expect(t, "200 200 429", get())
	})
}

func TestSlidingWindowWithASmallLimit(t *testing.T) {
	for _, limit := range []int{1, 2, 5} {
		onFakeClock(t, func(t *testing.T, store fiber.Storage) {
			s := limited(limiter.Config{Max: limit, Storage: store, LimiterMiddleware: limiter.SlidingWindow{}})
			for range 100 { // 5% under the limit
				s.expect(t, "200", get())
				time.Sleep(time.Minute * 100 / 95 / time.Duration(limit))
			}
			admitted := 0
			for range 10 * 60 { // greedy, for ten windows
				admitted += race(limit, from("198.51.100.9"), s)
				time.Sleep(time.Second)
			}
			equal(t, admitted, 10*limit)
		})
	}
}

func TestExactUnderConcurrency(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		for _, algorithm := range []limiter.LimiterHandler{limiter.FixedWindow{}, &limiter.SlidingWindow{}} {
			s := limited(limiter.Config{Max: 50, Storage: store, LimiterMiddleware: algorithm, StorageTimeout: patient})
			equal(t, race(200, get(), s), 50)
		}
	})
}

func TestHugeMax(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		resp := limited(limiter.Config{Max: math.MaxInt, Storage: store}).send(get())
		equal(t, limitHeaders(resp), "Limit: 9223372036854775807 | Remaining: 9223372036854775806 | Reset: 60")
	})
}

func TestMounting(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		one := func() fiber.Handler { return limiter.New(limiter.Config{Max: 1, Storage: store}) }
		app, sub := fiber.New(), fiber.New()
		sub.Use(one(), ok)
		mount(app, "/sub", sub)
		app.Group("/group", one()).Get("/:id", ok)
		app.Get("/route", one(), ok)
		app.Post("/route", one(), ok)
		app.Get("/free", ok)
		s := serve(app)
		s.expect(t, "200 429", at("GET /sub/a"), at("GET /sub/b"))
		s.expect(t, "200 429", at("GET /group/1"), at("GET /group/2"))
		s.expect(t, "200 429 200 429", at("GET /route"), at("HEAD /route"), at("POST /route"))
		s.expect(t, "200 200", at("GET /free"))
	})
}

func TestOneHandlerTwiceOnTheWayCountsOnce(t *testing.T) {
	app, limit := fiber.New(), limiter.New(limiter.Config{Max: 2})
	app.Use(limit)
	app.Get("/", limit, ok)
	serve(app).expect(t, "200 200 429", get())
}

func TestMessageStaysText(t *testing.T) {
	const message = "slow \"down\"\n</script>\\ é"
	s := limited(limiter.Config{Max: 1, Message: message, RetryAfter: 1500 * time.Millisecond})
	s.send(get())
	resp := s.send(get())
	var body struct {
		Error      string
		RetryAfter int
	}
	testserver.Must(t, json.Unmarshal(resp.Body(), &body))
	equal(t, body.Error, message)
	equal(t, body.RetryAfter, 2)
	equal(t, limitHeaders(resp), "Limit: 1 | Remaining: 0 | Reset: 60 | Retry-After: 2")
}

func TestLimitReached(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		s := limited(limiter.Config{Max: 1, Storage: store, LimitReached: func(c *fiber.Ctx) error {
			res, _ := limiter.ResultOf(c)
			equal(t, res, limiter.Result{Limiter: "ALL /", Name: "ALL /", Limit: 1, Used: 1, Window: time.Minute, Reset: time.Minute, RetryAfter: time.Minute})
			return c.SendString("wait " + c.GetRespHeader("Retry-After") + " of " + c.GetRespHeader("RateLimit-Reset"))
		}})
		s.send(get())
		resp := s.send(get())
		equal(t, resp.StatusCode(), 429)
		equal(t, string(resp.Body()), "wait 60 of 60")
	})
}

func TestLimitFunc(t *testing.T) {
	plans := map[string]limiter.Limit{
		"free": {Max: 1}, "pro": {Max: 3}, "daily": {Max: 1, Window: 24 * time.Hour}, "staff": limiter.Unlimited,
		"banned": {}, "overdrawn": {Max: -1}, "typo": {Max: 3, Window: 60},
	}
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		logs := captureLog(t)
		s := limited(limiter.Config{Storage: store, LimitFunc: func(c *fiber.Ctx) limiter.Limit { return plans[c.Get("Plan")] }})
		s.expect(t, "429", get("Plan: banned"))
		s.expect(t, "429", get("Plan: overdrawn"))
		s.expect(t, "200 429", get("Plan: free"))
		s.expect(t, "200 200 429", get("Plan: pro"))
		s.expect(t, "429 429", get("Plan: typo"))
		equal(t, logs.count("60*time.Second"), 1)
		equal(t, limitHeaders(s.send(get("Plan: daily"))), "Limit: 1 | Remaining: 0 | Reset: 86400")
		resp := s.send(get("Plan: staff"))
		equal(t, resp.StatusCode(), 200)
		equal(t, limitHeaders(resp), "")
	})
}

func TestCost(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		s := limited(limiter.Config{Max: 10, Storage: store, Cost: func(c *fiber.Ctx) int { return queryInt(c, "n") }})
		s.expect(t, "429 200 429 200 200 429", at("GET /?n=11"), at("GET /?n=8"), at("GET /?n=5"), at("GET /?n=2"), at("GET /?n=0"), at("GET /?n=-4"))
	})
}

func TestDryRun(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		var seen recorder
		s := limited(limiter.Config{Max: 1, Storage: store, DryRun: true, Observer: &seen})
		s.expect(t, "200 200", get())
		equal(t, limitHeaders(s.send(get())), "")
		equal(t, seen.outcomes(), "admitted would_refuse would_refuse")
	})
}

func TestCallbacksSeeOnlyRequestsWithAKeyAndMayPeek(t *testing.T) {
	other := mustLimiter(t, limiter.Config{Name: "other", Max: 1})
	s := limited(limiter.Config{Key: limiter.ByHeader("K"), LimitFunc: func(c *fiber.Ctx) limiter.Limit {
		if c.Get("K") == "" {
			t.Error("LimitFunc ran for a request without a key, want no call")
		}
		res, err := other.Peek(c)
		testserver.Must(t, err)
		return limiter.Limit{Max: res.Remaining}
	}})
	s.expect(t, "200 200 200 429", get(), get("K: a"), get("K: b"), get("K: a"))
}

func TestAComputedWindow(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		midnight := time.Now().Add(5 * time.Hour)
		s := limited(limiter.Config{Storage: store, LimitFunc: func(*fiber.Ctx) limiter.Limit { return limiter.Limit{Max: 3, Window: time.Until(midnight)} }})
		for i := range 200 {
			time.Sleep(time.Minute + time.Microsecond)
			resp := s.send(get())
			equal(t, resp.StatusCode() == 200, i < 3)
			equal(t, header(resp, "RateLimit-Reset"), fmt.Sprint(5*3600-60*(i+1)))
		}
	})
}

func TestHundredsOfLengthsAreLogged(t *testing.T) {
	logs, length := captureLog(t), time.Hour
	s := limited(limiter.Config{LimitFunc: func(*fiber.Ctx) limiter.Limit {
		length -= time.Second
		return limiter.Limit{Max: 3, Window: length}
	}})
	for range 500 {
		s.send(get())
	}
	equal(t, logs.count("If you compute the Window"), 1)
}
