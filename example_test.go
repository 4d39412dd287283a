package limiter_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/golang-jwt/jwt/v5"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/storage/backend"
)

// show sends requests such as "GET /path", or with a JSON body after a second
// space, and prints their statuses.
func show(app *fiber.App, requests ...string) {
	var statuses []int
	for _, request := range requests {
		parts := append(strings.SplitN(request, " ", 3), "")
		req := httptest.NewRequest(parts[0], parts[1], strings.NewReader(parts[2]))
		req.Header.Set("Content-Type", "application/json")
		resp, err := app.Test(req, -1)
		if err != nil {
			log.Fatal(err)
		}
		statuses = append(statuses, resp.StatusCode)
	}
	fmt.Println(statuses)
}

// signedIn returns an app in which every request is one user's.
func signedIn(plan string) *fiber.App {
	app := fiber.New()
	app.Use(func(c *fiber.Ctx) error {
		c.Locals("userID", 42)
		c.Locals("plan", plan)
		return c.Next()
	})
	return app
}

func ExampleNew() {
	app, createUser := fiber.New(), ok
	app.Use(limiter.New(limiter.Config{
		Name: "api", Max: 60, Window: "10s", Key: limiter.BySession(),
		Include: []string{"/api/*"}, Exclude: []string{"/api/auth/*"},
	}))
	app.Post("/users", limiter.New(limiter.Config{Max: 2, Window: "15m"}), createUser)

	show(app, "POST /users", "POST /users", "POST /users")
	// Output: [200 200 429]
}

func Example_storage() {
	app := fiber.New()
	store, err := backend.Open(os.Getenv("RATE_LIMIT_STORAGE"))
	if err != nil {
		log.Fatal(err)
	}
	app.Use(limiter.New(limiter.Config{LimitEnv: "API_RATE_LIMIT", Max: 60, Storage: store}))
}

func Example_behindAProxy() {
	app := fiber.New(fiber.Config{
		ProxyHeader:             fiber.HeaderXForwardedFor,
		EnableTrustedProxyCheck: true,
		TrustedProxies:          []string{"127.0.0.1", "::1"},
	})
	app.Use(limiter.New())
}

func Example_fromFiber() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{
		Max:               20,
		Expiration:        30 * time.Second,
		KeyGenerator:      func(c *fiber.Ctx) string { return c.Get("X-API-Key") },
		LimiterMiddleware: limiter.SlidingWindow{},
		Headers:           limiter.XRateLimitHeaders, // the one new field
	}))

	resp, _ := app.Test(httptest.NewRequest("GET", "/", nil))
	fmt.Println(resp.Header.Get("X-RateLimit-Remaining"))
	// Output: 19
}

func ExampleFirstOf() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Key: limiter.FirstOf(limiter.ByUser("userID"), limiter.ByIP())}))
}

func ExampleByFunc_jwtClaim() {
	app := fiber.New()
	app.Use(func(c *fiber.Ctx) error { // stands for middleware that verifies the token
		c.Locals("user", jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": c.Query("as")}))
		return c.Next()
	})
	bySubject := limiter.ByFunc(func(c *fiber.Ctx) (string, bool) {
		token, verified := c.Locals("user").(*jwt.Token)
		if !verified {
			return "", false
		}
		subject, err := token.Claims.GetSubject()
		return subject, err == nil && subject != ""
	})
	app.Use(limiter.New(limiter.Config{Max: 1, Key: limiter.FirstOf(bySubject, limiter.ByIP())}))

	app.Get("/", ok)
	show(app, "GET /?as=a", "GET /?as=a", "GET /?as=b")
	// Output: [200 429 200]
}

func ExampleConfig_limits() {
	app := signedIn("")
	app.Use(limiter.New(limiter.Config{
		Name: "api", Key: limiter.ByUser("userID"),
		Limits: []limiter.Limit{
			{Max: 10, Window: time.Second, Burst: 20}, // a token bucket
			{Max: 1000, Window: time.Hour},
			{Max: 100_000, Period: limiter.Month},
			{Max: 3, InFlight: true},
		},
	}))

	app.Get("/", ok)
	show(app, "GET /")
	// Output: [200]
}

func ExampleConfig_limitsFunc() {
	app := signedIn("unknown")
	plans := map[any][]limiter.Limit{
		"pro":        {{Max: 50, Window: time.Second}, {Max: 1_000_000, Period: limiter.Month}},
		"enterprise": {limiter.Unlimited},
	}
	app.Use(limiter.New(limiter.Config{
		Name: "plans", Key: limiter.ByUser("userID"),
		LimitsFunc: func(c *fiber.Ctx) []limiter.Limit { return plans[c.Locals("plan")] },
		Limits:     []limiter.Limit{{Max: 2, Period: limiter.Day}}, // for everyone else
	}))

	app.Get("/", ok)
	show(app, "GET /", "GET /", "GET /")
	// Output: [200 200 429]
}

func ExampleConfig_returnError() {
	app := fiber.New(fiber.Config{ErrorHandler: func(c *fiber.Ctx, err error) error {
		known := fiber.ErrInternalServerError
		errors.As(err, &known)
		return c.Status(known.Code).JSON(fiber.Map{"message": known.Message})
	}})
	app.Use(limiter.New(limiter.Config{Max: 1, ReturnError: true}))

	show(app, "GET /", "GET /")
	// Output: [404 429]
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

func oneEvent(event string) <-chan string {
	events := make(chan string, 1)
	events <- event
	close(events)
	return events
}

func Example_streams() {
	app := signedIn("")
	subscribe := func() (events <-chan string, cancel func()) { return oneEvent("hello"), func() {} }
	streams := limiter.New(limiter.Config{Key: limiter.ByUser("userID"), Limits: []limiter.Limit{{Max: 3, InFlight: true}}})
	app.Get("/events", streams, func(c *fiber.Ctx) error {
		c.Set(fiber.HeaderContentType, "text/event-stream")
		c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
			events, cancel := subscribe()
			defer cancel()
			relay(w, events)
		})
		return nil
	})

	show(app, "GET /events", "GET /events", "GET /events", "GET /events")
	// Output: [200 200 200 200]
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
	return modelCall{oneEvent("an answer"), func() int { return len(prompt) + mostTokens/2 }}, nil
}

func ExampleLimiter_Hold() {
	app := signedIn("")
	const longestAnswer = 4000
	requests := limiter.New(limiter.Config{Name: "requests", Max: 60, Key: limiter.ByUser("userID")})
	tokens, err := limiter.NewLimiter(limiter.Config{
		Name: "tokens", Key: limiter.ByUser("userID"),
		Limits: []limiter.Limit{
			{Name: "minute", Max: 10_000, Window: time.Minute, Burst: 10_000},
			{Name: "month", Max: 5_000_000, Period: limiter.Month},
		},
		// The most that the call can use. A token is at least one byte.
		Cost: func(c *fiber.Ctx) int { return len(c.Body()) + longestAnswer },
		// If the handler fails, all of that goes back.
		SkipFailedRequests: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	app.Post("/chat", requests, tokens.Handler(), func(c *fiber.Ctx) error {
		call, err := callModel(string(c.Body()), longestAnswer)
		if err != nil {
			return fiber.ErrBadGateway
		}
		hold := tokens.Hold(c) // the stream must not use c
		c.Set(fiber.HeaderContentType, "text/event-stream")
		c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
			relay(w, call.Events)
			if err := hold.Settle(context.Background(), call.Stop()); err != nil {
				log.Print(err)
			}
		})
		return nil
	})

	show(app, "POST /chat fail", "POST /chat fail", "POST /chat fail", "POST /chat hello", "POST /chat hello", "POST /chat hello", "POST /chat hello")
	// Output: [502 502 502 200 200 200 429]
}

func ExampleLimiter_Wait() {
	ctx, jobs := context.Background(), []string{"first", "second"}
	var store fiber.Storage // Redis, say, for workers in several processes
	callPartner := func(job string) { fmt.Println(job) }
	partner, err := limiter.NewLimiter(limiter.Config{
		Name: "partner-api", Storage: store,
		Limits:         []limiter.Limit{{Max: 10, Window: time.Second, Burst: 1}}, // evenly spaced
		OnStorageError: limiter.FailClosed,                                        // never more, even in an outage
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, job := range jobs {
		if err := partner.Wait(ctx, limiter.CustomKey("all workers"), 1); err != nil {
			log.Print(err)
			break
		}
		callPartner(job)
	}
	// Output:
	// first
	// second
}

func ExampleLimiter_Block() {
	ctx := context.Background()
	api, _ := limiter.NewLimiter(limiter.Config{Name: "api", Key: limiter.ByUser("userID")})
	if err := api.Block(ctx, limiter.UserKey(42), time.Hour); err != nil {
		log.Print(err)
	}

	result, _ := api.PeekKey(ctx, limiter.UserKey(42))
	fmt.Println(result.Blocked, result.RetryAfter.Round(time.Minute))
	// Output: true 1h0m0s
}

func ExampleByRoute() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 1, Key: limiter.Join(limiter.ByRoute(), limiter.ByIP())}))

	app.Get("/users/:id", ok).Get("/teams", ok)
	show(app, "GET /users/1", "GET /users/2", "GET /teams")
	// Output: [200 429 200]
}

func ExampleConfig_cost() {
	app, search := fiber.New(), ok
	app.Get("/search", limiter.New(limiter.Config{
		Max:  10,
		Cost: func(c *fiber.Ctx) int { return max(c.QueryInt("pages"), 1) },
	}), search)

	show(app, "GET /search?pages=8", "GET /search?pages=5", "GET /search?pages=2")
	// Output: [200 429 200]
}

func ExampleConfig_exempt() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Exempt: []string{"192.0.2.0/24", "2001:db8::/32"}}))
}

func ExampleConfig_dryRun() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Name: "trial", Max: 100, DryRun: true, Observer: limiter.LogRefusals(nil)}))
}

func ExampleConfig_failed() {
	app := fiber.New()
	login := func(c *fiber.Ctx) error { return c.Redirect("/login?failed") }
	app.Post("/login", limiter.New(limiter.Config{
		Max: 1, SkipSuccessfulRequests: true,
		Failed: func(c *fiber.Ctx, err error) bool { return err != nil || c.GetRespHeader("Location") != "/home" },
	}), login)

	show(app, "POST /login", "POST /login")
	// Output: [302 429]
}

func ExampleConfig_skipFailedRequests() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 1, SkipFailedRequests: true}))
	app.Get("/", ok)

	show(app, "GET /missing", "GET /", "GET /")
	// Output: [404 200 429]
}

func ExampleHeaders() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Name: "api", Max: 60, Window: "10s", Headers: limiter.IETFHeaders}))
	app.Use(limiter.New(limiter.Config{Name: "hidden", Headers: limiter.NoHeaders}))

	resp, _ := app.Test(httptest.NewRequest("GET", "/", nil))
	fmt.Println(resp.Header.Get("RateLimit-Policy"))
	fmt.Println(resp.Header.Get("RateLimit"))
	// Output:
	// "api";q=60;w=10
	// "api";r=59;t=10;a=59;w=10
}

func ExampleResultOf() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{LimitReached: func(c *fiber.Ctx) error {
		result, _ := limiter.ResultOf(c)
		return c.SendString(fmt.Sprintf("Try again in %v.", result.RetryAfter.Round(time.Second)))
	}}))
}

func ExampleLimiter_Reset() {
	app := fiber.New()
	passwordIsRight := func(_, password string) bool { return password == "right" }
	type login struct{ Email, Password string }
	// Read the login once, so that the limiter and the handler see the same account.
	readLogin := func(c *fiber.Ctx) error {
		var l login
		if err := c.BodyParser(&l); err != nil || strings.TrimSpace(l.Email) == "" {
			return fiber.ErrBadRequest
		}
		l.Email = strings.ToLower(strings.TrimSpace(l.Email))
		c.Locals("login", l)
		return c.Next()
	}
	failures, err := limiter.NewLimiter(limiter.Config{
		Name: "failed-logins", Max: 2, Window: "15m", SkipSuccessfulRequests: true,
		KeyGenerator: func(c *fiber.Ctx) string { return c.Locals("login").(login).Email },
		Lockout:      []time.Duration{15 * time.Minute, time.Hour},
	})
	if err != nil {
		log.Fatal(err)
	}
	byAddress := limiter.New(limiter.Config{Name: "logins", Max: 10})
	app.Post("/login", byAddress, readLogin, failures.Handler(), func(c *fiber.Ctx) error {
		if l := c.Locals("login").(login); !passwordIsRight(l.Email, l.Password) {
			return fiber.ErrUnauthorized
		}
		if _, err := failures.Reset(c); err != nil {
			log.Print(err) // the old failures expire by themselves
		}
		return c.SendStatus(fiber.StatusNoContent)
	})

	const wrong, right = ` {"email":"ada@example.com"}`, ` {"email":"ADA@example.com ","password":"right"}`
	show(app, "POST /login"+wrong, "POST /login"+right, "POST /login"+wrong, "POST /login"+wrong,
		"POST /login?email=other"+right, `POST /login {"email":"bob@example.com","password":"right"}`)
	// Output: [401 204 401 401 429 204]
}

func ExampleLimiter_Peek() {
	app := signedIn("")
	quota, err := limiter.NewLimiter(limiter.Config{
		Name: "quota", Max: 1, Window: "1d", Key: limiter.ByUser("userID"),
		Exclude: []string{"/usage"}, // or asking would spend the quota
	})
	if err != nil {
		log.Fatal(err)
	}
	app.Use(quota.Handler())
	app.Get("/usage", func(c *fiber.Ctx) error {
		result, err := quota.Peek(c)
		if err != nil {
			return err
		}
		return c.JSON(fiber.Map{"remaining": result.Remaining})
	})

	app.Get("/", ok)
	show(app, "GET /usage", "GET /", "GET /", "GET /usage")
	// Output: [200 200 429 200]
}

func ExampleLimiter_TakeKey() {
	ctx := context.Background()
	messages, err := limiter.NewLimiter(limiter.Config{Name: "messages", Max: 2, Key: limiter.ByUser("userID")})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		result, err := messages.TakeKey(ctx, limiter.UserKey(42))
		fmt.Println(result.Allowed, result.Remaining, err)
	}
	// Output:
	// true 1 <nil>
	// true 0 <nil>
	// false 0 <nil>
}

func ExampleLimiter_ResetKey() {
	ctx := context.Background()
	uploads, _ := limiter.NewLimiter(limiter.Config{Name: "uploads", Key: limiter.Join(limiter.ByUser("userID"), limiter.ByIP())})
	key := limiter.JoinKeys(limiter.UserKey(42), limiter.IPKey(netip.MustParseAddr("192.0.2.1")))
	_, _ = uploads.TakeKey(ctx, key)
	before, _ := uploads.PeekKey(ctx, key)
	after, _ := uploads.ResetKey(ctx, key)
	fmt.Println(before.Remaining, after.Remaining)
	// Output: 4 5
}

type printRefusals struct{}

func (printRefusals) OnStorage(limiter.StorageEvent) {}

func (printRefusals) OnDecision(d limiter.Decision) {
	if d.Outcome == limiter.Refused {
		fmt.Println(d.Limiter, "refused", d.Client, d.Method, d.Path)
	}
}

func ExampleObservers() {
	app := fiber.New()
	observer := limiter.Observers(limiter.LogRefusals(nil), printRefusals{})
	app.Use(limiter.New(limiter.Config{Name: "api", Max: 1, Observer: observer}))

	show(app, "GET /a", "GET /b")
	// Output:
	// api refused 0.0.0.0 GET /b
	// [404 429]
}

func TestMyLimit(t *testing.T) {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 1, Window: "1h"}))
	app.Get("/", func(c *fiber.Ctx) error { return c.SendString("ok") })
	expect := func(t *testing.T, status int) {
		resp, err := app.Test(httptest.NewRequest("GET", "/", nil), -1)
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

func ok(c *fiber.Ctx) error { return c.SendString("ok") }
