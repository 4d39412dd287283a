package limiter_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/extractors"
	"github.com/gofiber/fiber/v3/middleware/basicauth"
	"github.com/gofiber/fiber/v3/middleware/keyauth"

	limiter "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/fiberv3/backend"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// send makes a request such as "GET /path", which can have a JSON body after a second space.
func send(app *fiber.App, request string) *http.Response {
	parts := append(strings.SplitN(request, " ", 3), "")
	req := httptest.NewRequest(parts[0], parts[1], strings.NewReader(parts[2]))
	req.Header.Set("Content-Type", "application/json")
	return must(app.Test(req, fiber.TestConfig{}))
}

// show prints the status of each request.
func show(app *fiber.App, requests ...string) {
	var statuses []int
	for _, request := range requests {
		statuses = append(statuses, send(app, request).StatusCode)
	}
	fmt.Println(statuses)
}

// flood repeats a request, and prints how many got each status.
func flood(app *fiber.App, times int, request string) {
	statuses := map[int]int{}
	for range times {
		statuses[send(app, request).StatusCode]++
	}
	fmt.Println(statuses)
}

// answer returns a request's status and body.
func answer(app *fiber.App, request string) string {
	resp := send(app, request)
	return fmt.Sprintf("%d %s", resp.StatusCode, must(io.ReadAll(resp.Body)))
}

// signedIn returns an app in which a request is from ann of acme, unless its query says otherwise.
func signedIn() *fiber.App {
	app := fiber.New()
	app.Use(func(c fiber.Ctx) error {
		c.Locals("userID", c.Query("user", "ann"))
		c.Locals("orgID", c.Query("org", "acme"))
		c.Locals("plan", c.Query("plan"))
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
		ProxyHeader:      fiber.HeaderXForwardedFor,
		TrustProxy:       true,
		TrustProxyConfig: fiber.TrustProxyConfig{Proxies: []string{"10.0.0.0/24"}},
	})
	app.Use(limiter.New())
}

func Example_fromFiber() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{
		Max:               20,
		Expiration:        30 * time.Second,
		KeyGenerator:      func(c fiber.Ctx) string { return c.Get("X-API-Key") },
		LimiterMiddleware: limiter.SlidingWindow{},
		Headers:           limiter.XRateLimitHeaders, // the one new field
	}))

	fmt.Println(send(app, "GET /").Header.Get("X-RateLimit-Remaining"))
	// Output: 19
}

func ExampleFirstOf() {
	app := signedIn()
	app.Use(limiter.New(limiter.Config{Key: limiter.FirstOf(limiter.ByUser("userID"), limiter.ByIP())}))

	app.Get("/", ok)
	flood(app, 6, "GET /?user=ann")
	show(app, "GET /?user=bob")
	// Output:
	// map[200:5 429:1]
	// [200]
}

func ExampleByIdentity() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Key: limiter.ByIdentity(basicauth.UsernameFromContext)}))
	app.Use(limiter.New(limiter.Config{Key: limiter.ByIdentity(keyauth.TokenFromContext)}))
	app.Use(limiter.New(limiter.Config{Key: limiter.BySubject(jwtware.FromContext)}))
	app.Use(limiter.New(limiter.Config{Key: limiter.FirstOf(limiter.ByStoredSession(), limiter.ByIP())}))
	app.Use(limiter.New(limiter.Config{Key: limiter.ByExtractor(extractors.FromHeader("X-API-Key"))}))
}

func ExampleByRoute() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 1, Key: limiter.Join(limiter.ByRoute(), limiter.ByIP())}))

	app.Get("/users/:id", ok).Get("/teams", ok)
	show(app, "GET /users/1", "GET /users/2", "GET /teams")
	// Output: [200 429 200]
}

func ExampleConfig_limits() {
	app := signedIn()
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
	fmt.Println(send(app, "GET /").Header.Get("RateLimit-Limit")) // of the one with least left
	// Output: 3
}

func ExampleConfig_limitsFunc() {
	app := signedIn()
	plans := map[string][]limiter.Limit{
		"pro":        {{Max: 50, Window: time.Second}, {Max: 1_000_000, Period: limiter.Month}},
		"enterprise": {limiter.Unlimited},
	}
	app.Use(limiter.New(limiter.Config{
		Name: "plans", Key: limiter.ByUser("userID"),
		LimitsFunc: func(c fiber.Ctx) []limiter.Limit { return plans[fiber.Locals[string](c, "plan")] },
		Limits:     []limiter.Limit{{Max: 2, Period: limiter.Day}}, // for everyone else
	}))

	app.Get("/", ok)
	show(app, "GET /", "GET /", "GET /", "GET /?plan=pro", "GET /?plan=enterprise")
	// Output: [200 200 429 200 200]
}

// One user's flood takes nothing more from their organization's quota than what was served.
func ExampleAll() {
	app := signedIn()
	var store fiber.Storage // nil counts in process
	user := must(limiter.NewLimiter(limiter.Config{
		Name: "user", Key: limiter.ByUser("userID"), Storage: store,
		Max: 60, Window: "1m",
	}))
	org := must(limiter.NewLimiter(limiter.Config{
		Name: "org", Key: limiter.ByUser("orgID"), Storage: store,
		Limits: []limiter.Limit{{Max: 100, Period: limiter.Month}},
	}))
	app.Use(limiter.All(user, org))

	app.Get("/", ok)
	flood(app, 200, "GET /?user=ann")
	flood(app, 50, "GET /?user=bob")
	// Output:
	// map[200:60 429:140]
	// map[200:40 429:10]
}

func Example_overage() {
	app := signedIn()
	app.Use(limiter.New(limiter.Config{Name: "api", Key: limiter.ByUser("orgID"), Limits: []limiter.Limit{
		{Name: "included", Max: 100, Period: limiter.Month, Soft: true},
		{Name: "cap", Max: 150, Period: limiter.Month},
	}}))

	app.Get("/", ok)
	fmt.Println(send(app, "GET /").Header.Get("RateLimit-Remaining"))
	flood(app, 159, "GET /")
	// Output:
	// 149
	// map[200:149 429:10]
}

func ExampleConfig_cost() {
	app, search := fiber.New(), ok
	app.Get("/search", limiter.New(limiter.Config{
		Max:  10,
		Cost: func(c fiber.Ctx) int { return max(fiber.Query[int](c, "pages"), 1) },
	}), search)

	show(app, "GET /search?pages=8", "GET /search?pages=5", "GET /search?pages=2")
	// Output: [200 429 200]
}

func Example_block() {
	app, ctx := signedIn(), context.Background()
	api := must(limiter.NewLimiter(limiter.Config{Name: "api", Key: limiter.ByUser("userID")}))
	if err := api.Block(ctx, limiter.UserKey("ann"), time.Hour); err != nil {
		log.Print(err)
	}

	app.Get("/", api.Handler(), ok)
	show(app, "GET /?user=ann", "GET /?user=bob")
	// Output: [429 200]
}

func ExampleConfig_dryRun() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Name: "trial", Max: 100, DryRun: true, Observer: limiter.LogRefusals(nil)}))

	app.Get("/", ok)
	flood(app, 101, "GET /")
	// Output: map[200:101]
}

func ExampleConfig_failed() {
	app := fiber.New()
	login := func(c fiber.Ctx) error { return c.Redirect().To(c.Query("to")) }
	app.Post("/login", limiter.New(limiter.Config{
		Max: 1, SkipSuccessfulRequests: true,
		Failed: func(c fiber.Ctx, err error) bool { return err != nil || c.GetRespHeader("Location") != "/home" },
	}), login)

	show(app, "POST /login?to=/home", "POST /login?to=/retry", "POST /login?to=/retry")
	// Output: [303 303 429]
}

func ExampleConfig_returnError() {
	app := fiber.New(fiber.Config{ErrorHandler: func(c fiber.Ctx, err error) error {
		known := fiber.ErrInternalServerError
		errors.As(err, &known)
		return c.Status(known.Code).JSON(fiber.Map{"message": known.Message})
	}})
	app.Use(limiter.New(limiter.Config{Max: 1, ReturnError: true}))

	send(app, "GET /")
	fmt.Println(answer(app, "GET /"))
	// Output: 429 {"message":"Too Many Requests"}
}

func ExampleResultOf() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 1, Window: "1h", LimitReached: func(c fiber.Ctx) error {
		result, _ := limiter.ResultOf(c)
		return c.SendString(fmt.Sprintf("Try again in %v.", result.RetryAfter.Round(time.Minute)))
	}}))

	send(app, "GET /")
	fmt.Println(answer(app, "GET /"))
	// Output: 429 Try again in 1h0m0s.
}

func ExampleHeaders() {
	app := fiber.New()
	app.Use(limiter.New(limiter.Config{Name: "api", Max: 60, Window: "10s", Headers: limiter.IETFHeaders}))

	header := send(app, "GET /").Header
	fmt.Println(header.Get("RateLimit-Policy"))
	fmt.Println(header.Get("RateLimit"))
	// Output:
	// "api";q=60;w=10
	// "api";r=59;t=10;a=59;w=10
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
