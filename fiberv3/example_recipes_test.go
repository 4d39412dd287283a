package limiter_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v3"

	limiter "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/fiberv3/backend"
	"github.com/limiter/limiter/standalone"
	"github.com/limiter/limiter/storage"
)

type account struct {
	ID, Plan   string
	Subscribed time.Time
}

// quotaOf is the one place that says what a plan includes.
func quotaOf(a account) limiter.Limit {
	quota := limiter.Limit{Max: 100, Period: limiter.Month, Anchor: a.Subscribed}
	if a.Plan == "pro" {
		quota.Max, quota.Soft = 200, true // overage is allowed
	}
	return quota
}

var acme = account{ID: "acme", Subscribed: time.Date(2025, time.March, 15, 9, 30, 0, 0, time.UTC)}

// accountOf stands for the account that your sign-in middleware has loaded.
func accountOf(c fiber.Ctx) account {
	return account{fiber.Locals[string](c, "orgID"), fiber.Locals[string](c, "plan"), acme.Subscribed}
}

func Example_paidPlans() {
	app, ctx, mail := signedIn(), context.Background(), make(chan string)
	var store fiber.Storage // nil counts in process
	sendMail := func(to, text string) { mail <- to + ": " + text }
	quota := must(limiter.NewLimiter(limiter.Config{
		Name: "quota", Key: limiter.ByUser("orgID"), Storage: store,
		LimitFunc:          func(c fiber.Ctx) limiter.Limit { return quotaOf(accountOf(c)) },
		SkipFailedRequests: true, // errors are free
		Thresholds:         []int{80, 100},
		OnThreshold: func(t limiter.Threshold) {
			sendMail(t.Value, fmt.Sprintf("You have used %d%% of your %d calls.", t.Percent, t.Limit))
		},
	}))
	app.Use("/api", quota.Handler())

	app.Get("/api", ok)
	flood(app, 10, "GET /api/missing")
	flood(app, 80, "GET /api")
	fmt.Println(<-mail)
	flood(app, 25, "GET /api")
	fmt.Println(<-mail)

	if err := quota.Grant(ctx, limiter.UserKey(acme.ID), 50, quotaOf(acme)); err != nil {
		log.Print(err)
	}
	flood(app, 55, "GET /api")
	flood(app, 150, "GET /api?plan=pro") // after an upgrade

	acme := account{acme.ID, "pro", acme.Subscribed}
	result := must(quota.PeekKey(ctx, limiter.UserKey(acme.ID), quotaOf(acme)))
	renewal := time.Now().Add(result.Reset).UTC().Truncate(time.Minute)
	fmt.Println(result.Used, "of", result.Limit, renewal.Format("until the 2th at 15:04"))
	// Output:
	// map[404:10]
	// map[200:80]
	// acme: You have used 80% of your 100 calls.
	// map[200:20 429:5]
	// acme: You have used 100% of your 100 calls.
	// map[200:50 429:5]
	// map[200:150]
	// 300 of 250 until the 15th at 09:30
}

type storeThatIsDown struct{}

func (storeThatIsDown) Apply(context.Context, string, storage.Op) (storage.Result, error) {
	return storage.Result{}, errors.New("connection refused")
}

func ExampleLimiter_Peek() {
	serve := func(counter storage.Counter) (*fiber.App, *limiter.Limiter) {
		app := signedIn()
		quota := must(limiter.NewLimiter(limiter.Config{
			Name: "quota", Key: limiter.ByUser("orgID"), Counter: counter,
			LimitFunc: func(c fiber.Ctx) limiter.Limit { return quotaOf(accountOf(c)) },
		}))
		app.Get("/usage", func(c fiber.Ctx) error {
			result, err := quota.Peek(c)
			if err != nil || result.Degraded {
				return fiber.ErrServiceUnavailable // better no figure than a wrong one
			}
			usage := fiber.Map{
				"included": result.Limit,
				"used":     result.Used,
				"left":     max(result.Limit-result.Used, 0),
				"blocked":  result.Blocked,
			}
			if !result.Blocked {
				usage["renews"] = time.Now().Add(result.Reset).UTC().Format(time.DateOnly)
			}
			return c.JSON(usage)
		})
		app.Get("/api", quota.Handler(), ok)
		return app, quota
	}

	app, quota := serve(nil)
	flood(app, 7, "GET /api")
	fmt.Println(regexp.MustCompile(`\d{4}-\d\d`).ReplaceAllString(answer(app, "GET /usage"), "YYYY-MM"))
	if err := quota.Block(context.Background(), limiter.UserKey("acme"), time.Hour); err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer(app, "GET /usage"))
	app, _ = serve(storeThatIsDown{})
	fmt.Println(answer(app, "GET /api"))
	fmt.Println(answer(app, "GET /usage"))
	// Output:
	// map[200:7]
	// 200 {"blocked":false,"included":100,"left":93,"renews":"YYYY-MM-15","used":7}
	// 200 {"blocked":true,"included":100,"left":93,"used":7}
	// 200 ok
	// 503 Service Unavailable
}

func Example_reloadPlans() {
	app := signedIn()
	var plans atomic.Pointer[map[string][]limiter.Limit]
	reload := func(text []byte) error {
		var file map[string]struct{ PerSecond, PerMonth int }
		if err := json.Unmarshal(text, &file); err != nil {
			return err
		}
		next := map[string][]limiter.Limit{}
		for name, plan := range file {
			if plan.PerSecond < 1 || plan.PerMonth < 1 { // a Max of 0 would refuse everyone
				return fmt.Errorf("plan %q needs perSecond and perMonth", name)
			}
			next[name] = []limiter.Limit{{Max: plan.PerSecond, Window: time.Second}, {Max: plan.PerMonth, Period: limiter.Month}}
		}
		plans.Store(&next)
		return nil
	}
	if err := reload([]byte(`{"pro": {"perSecond": 50, "perMonth": 10}}`)); err != nil {
		log.Fatal(err)
	}
	app.Use(limiter.New(limiter.Config{
		Name: "plans", Key: limiter.ByUser("orgID"),
		LimitsFunc: func(c fiber.Ctx) []limiter.Limit { return (*plans.Load())[accountOf(c).Plan] },
		Limits:     []limiter.Limit{{Max: 5, Period: limiter.Month}}, // for a plan that the file lacks
	}))

	app.Get("/", ok)
	flood(app, 12, "GET /?plan=pro")
	fmt.Println(reload([]byte(`{"pro": {"perSecond": 50, "perMonth": 15}}`)))
	fmt.Println(reload([]byte(`{"pro": {"perSecond": 50, "monthly": 99}}`)))
	flood(app, 12, "GET /?plan=pro")
	// Output:
	// map[200:10 429:2]
	// <nil>
	// plan "pro" needs perSecond and perMonth
	// map[200:5 429:7]
}

func Example_sharedWithNetHTTP() {
	store := must(backend.Open("memory://")) // stands for the Redis that both services use
	accountOfRequest := func(*http.Request) account { return acme }
	quota := must(standalone.New(standalone.Config{Name: "quota", Storage: store}))
	limit := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			a := accountOfRequest(r)
			result, err := quota.TakeKey(r.Context(), standalone.UserKey(a.ID), quotaOf(a))
			switch {
			case err != nil:
				http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
			case !result.Allowed:
				w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(result.RetryAfter.Seconds()))))
				http.Error(w, "Too Many Requests", http.StatusTooManyRequests)
			default:
				next.ServeHTTP(w, r)
			}
		})
	}

	app := signedIn()
	app.Get("/", limiter.New(limiter.Config{
		Name: "quota", Key: limiter.ByUser("orgID"), Storage: store,
		LimitFunc: func(c fiber.Ctx) limiter.Limit { return quotaOf(accountOf(c)) },
	}), ok)
	flood(app, 98, "GET /")
	service := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for range 3 {
		w := httptest.NewRecorder()
		service.ServeHTTP(w, httptest.NewRequest("GET", "/", nil))
		fmt.Println(w.Code)
	}
	show(app, "GET /")
	// Output:
	// map[200:98]
	// 200
	// 200
	// 429
	// [429]
}

func ExampleLimiter_Reset() {
	app := fiber.New()
	passwordIsRight := func(_, password string) bool { return password == "right" }
	type login struct{ Email, Password string }
	// Read the login once, so that the limiter and the handler see the same account.
	readLogin := func(c fiber.Ctx) error {
		var l login
		if err := c.Bind().Body(&l); err != nil || strings.TrimSpace(l.Email) == "" {
			return fiber.ErrBadRequest
		}
		l.Email = strings.ToLower(strings.TrimSpace(l.Email))
		c.Locals("login", l)
		return c.Next()
	}
	byAddress := must(limiter.NewLimiter(limiter.Config{Name: "logins", Max: 10, Window: "1m"}))
	byAccount := must(limiter.NewLimiter(limiter.Config{
		Name: "failed-logins", Max: 3, Window: "15m", SkipSuccessfulRequests: true,
		Key:     limiter.ByFunc(func(c fiber.Ctx) (string, bool) { return c.Locals("login").(login).Email, true }),
		Lockout: []time.Duration{15 * time.Minute, time.Hour},
	}))
	app.Post("/login", readLogin, limiter.All(byAddress, byAccount), func(c fiber.Ctx) error {
		if l := c.Locals("login").(login); !passwordIsRight(l.Email, l.Password) {
			return fiber.ErrUnauthorized
		}
		if _, err := byAccount.Reset(c); err != nil {
			log.Print(err) // the old failures expire by themselves
		}
		return c.SendStatus(fiber.StatusNoContent)
	})

	const wrong, right = `POST /login {"email":"ada@example.com"}`, `POST /login {"email":"ADA@example.com ","password":"right"}`
	show(app, wrong, wrong, right) // a good login clears the failures
	flood(app, 20, wrong)          // only three of these count, for the address too
	show(app, right)
	flood(app, 5, `POST /login {"email":"bob@example.com","password":"right"}`)
	// Output:
	// [401 401 204]
	// map[401:3 429:17]
	// [429]
	// map[204:4 429:1]
}

// relay sends events until they end or the client leaves.
func relay(w *bufio.Writer, events <-chan string) {
	heartbeat := time.NewTicker(5 * time.Second)
	defer heartbeat.Stop()
	for w.Flush() == nil {
		select {
		case event, open := <-events:
			if !open {
				return
			}
			_, _ = fmt.Fprintf(w, "data: %s\n\n", event)
		case <-heartbeat.C:
			_, _ = w.WriteString(":\n\n") // a comment, which browsers ignore
		}
	}
}

func Example_streams() {
	app, feed, opened, ended := signedIn(), make(chan string), make(chan bool, 4), make(chan bool)
	subscribe := func() (events <-chan string, cancel func()) {
		opened <- true
		return feed, func() {}
	}
	streams := limiter.New(limiter.Config{Key: limiter.ByUser("userID"), Limits: []limiter.Limit{{Max: 3, InFlight: true}}})
	app.Get("/events", streams, func(c fiber.Ctx) error {
		c.Set(fiber.HeaderContentType, "text/event-stream")
		return c.SendStreamWriter(func(w *bufio.Writer) {
			events, cancel := subscribe()
			defer cancel()
			relay(w, events)
		})
	})

	for range 3 {
		go func() { ended <- send(app, "GET /events") != nil }()
		<-opened
	}
	show(app, "GET /events")
	close(feed)
	for range 3 {
		<-ended
	}
	show(app, "GET /events")
	// Output:
	// [429]
	// [200]
}

// modelCall stands for a call to a model. Stop ends it, and returns the tokens that it used.
type modelCall struct {
	Events <-chan string
	Stop   func() (used int)
}

func callModel(prompt string, mostTokens int) (modelCall, error) {
	if prompt == "fail" {
		return modelCall{}, errors.New("the model is down")
	}
	events := make(chan string, 1)
	events <- "an answer"
	close(events)
	return modelCall{events, func() int { return mostTokens - 100 }}, nil
}

func ExampleLimiter_Hold() {
	app, ctx := signedIn(), context.Background()
	const longestAnswer = 4000
	requests := must(limiter.NewLimiter(limiter.Config{Name: "requests", Max: 60, Key: limiter.ByUser("userID")}))
	tokens := must(limiter.NewLimiter(limiter.Config{
		Name: "tokens", Key: limiter.ByUser("orgID"),
		Limits: []limiter.Limit{
			{Name: "minute", Max: 10_000, Window: time.Minute, Burst: 10_000},
			{Name: "month", Max: 5_000_000, Period: limiter.Month},
		},
		// The most that the call can use. A token is at least one byte.
		Cost: func(c fiber.Ctx) int { return len(c.Body()) + longestAnswer },
		// If the handler fails, all of that goes back.
		SkipFailedRequests: true,
	}))
	app.Post("/chat", limiter.All(requests, tokens), func(c fiber.Ctx) error {
		call, err := callModel(string(c.Body()), longestAnswer)
		if err != nil {
			return fiber.ErrBadGateway
		}
		hold := tokens.Hold(c) // the stream must not use c
		c.Set(fiber.HeaderContentType, "text/event-stream")
		return c.SendStreamWriter(func(w *bufio.Writer) {
			relay(w, call.Events)
			if err := hold.Settle(context.Background(), call.Stop()); err != nil {
				log.Print(err)
			}
		})
	})

	fmt.Println(answer(app, "POST /chat "+strings.Repeat("x", 6001)))
	show(app, "POST /chat fail", "POST /chat hello", "POST /chat hello", "POST /chat hello")
	fmt.Println(must(requests.PeekKey(ctx, limiter.UserKey("ann"))).Used, "requests")
	fmt.Println(must(tokens.Inspect(ctx, limiter.UserKey("acme")))[1].Used, "tokens")
	// Output:
	// 429 {"error":"The request is too large for the rate limit","code":"REQUEST_TOO_LARGE"}
	// [502 200 200 429]
	// 3 requests
	// 7800 tokens
}

func TestMyLimit(t *testing.T) {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 1, Window: "1h"}))
	app.Get("/", func(c fiber.Ctx) error { return c.SendString("ok") })
	expect := func(t *testing.T, status int) {
		resp, err := app.Test(httptest.NewRequest("GET", "/", nil))
		if err != nil || resp.StatusCode != status {
			t.Fatalf("got %v, %v; want %d", resp, err, status)
		}
	}
	_, _ = fiber.New().Test(httptest.NewRequest("GET", "/", nil)) // starts fasthttp's Date ticker outside the bubble
	synctest.Test(t, func(t *testing.T) {
		expect(t, 200)
		expect(t, 429)
		time.Sleep(time.Hour) // takes no time
		expect(t, 200)
	})
}
