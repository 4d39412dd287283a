package limiter_test

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/golang-jwt/jwt/v5"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/storage/backend"
)

// show sends requests such as "GET /path", and prints their statuses.
func show(app *fiber.App, requests ...string) {
	var statuses []int
	for _, request := range requests {
		method, path, _ := strings.Cut(request, " ")
		statuses = append(statuses, must(app.Test(httptest.NewRequest(method, path, nil), -1)).StatusCode)
	}
	fmt.Println(statuses)
}

// signedIn returns an app in which a request is from the user that its query names, who works for acme.
func signedIn() *fiber.App {
	app := fiber.New()
	app.Use(func(c *fiber.Ctx) error {
		c.Locals("userID", c.Query("user", "ann"))
		c.Locals("orgID", "acme")
		return c.Next()
	})
	return app
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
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
		TrustedProxies:          []string{"10.0.0.0/24"},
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

// A request that the user's limit refuses takes nothing from the organization's.
func ExampleAll() {
	app := signedIn()
	user := must(limiter.NewLimiter(limiter.Config{Name: "user", Key: limiter.ByUser("userID"), Max: 2}))
	org := must(limiter.NewLimiter(limiter.Config{
		Name: "org", Key: limiter.ByUser("orgID"),
		Limits: []limiter.Limit{{Max: 3, Period: limiter.Month}},
	}))
	app.Get("/", limiter.All(user, org), ok)

	show(app, "GET /?user=ann", "GET /?user=ann", "GET /?user=ann", "GET /?user=bob", "GET /?user=bob")
	// Output: [200 200 429 200 429]
}

// A streamed answer takes an estimate, and settles it when the stream ends.
func ExampleLimiter_Hold() {
	app := signedIn()
	tokens := must(limiter.NewLimiter(limiter.Config{
		Name: "tokens", Key: limiter.ByUser("userID"), Max: 10_000,
		Cost: func(*fiber.Ctx) int { return 4000 },
	}))
	app.Post("/chat", tokens.Handler(), func(c *fiber.Ctx) error {
		hold := tokens.Hold(c) // the stream must not use c
		c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
			used, _ := w.WriteString("an answer")
			if err := hold.Settle(context.Background(), used); err != nil {
				log.Print(err)
			}
		})
		return nil
	})

	show(app, "POST /chat", "POST /chat", "POST /chat")
	fmt.Println(must(tokens.PeekKey(context.Background(), limiter.UserKey("ann"))).Used)
	// Output:
	// [200 200 200]
	// 27
}

func ExampleJoinKeys() {
	ctx := context.Background()
	uploads, _ := limiter.NewLimiter(limiter.Config{Name: "uploads", Key: limiter.Join(limiter.ByUser("userID"), limiter.ByIP())})
	key := limiter.JoinKeys(limiter.UserKey(42), limiter.IPKey(netip.MustParseAddr("192.0.2.1")))
	_, _ = uploads.TakeKey(ctx, key)
	before, _ := uploads.PeekKey(ctx, key)
	after, _ := uploads.ResetKey(ctx, key)
	fmt.Println(before.Remaining, after.Remaining)
	// Output: 4 5
}

func ok(c *fiber.Ctx) error { return c.SendString("ok") }
