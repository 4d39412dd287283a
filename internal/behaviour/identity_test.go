package behaviour

import (
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
)

func TestNamedIdentity(t *testing.T) {
	store := memoryStore(t)
	limited(limiter.Config{Name: "a", Max: 5, Storage: store}).expect(t, "200 200 200 200 200 429", get())
	limited(limiter.Config{Name: "a", Max: 10, Window: "60s", Storage: store}, fiber.Config{AppName: "other"}).expect(t, "200 200 200 200 200 429", get())
	for _, other := range []limiter.Config{
		{Name: "b"}, {Name: "a", Window: "61s"}, {Name: "a", LimiterMiddleware: limiter.SlidingWindow{}}, {Name: "a", Secret: []byte("s")},
	} {
		other.Max, other.Storage = 1, store
		limited(other).expect(t, "200 429", get())
	}
	for range 2 { // without a Storage each has its own table
		limited(limiter.Config{Name: "a", Max: 1}).expect(t, "200 429", get())
	}
}

func TestUnnamedIdentity(t *testing.T) {
	store, seen := memoryStore(t), new(recorder)
	instance := func(appName string) server {
		two := func() fiber.Handler { return limiter.New(limiter.Config{Max: 2, Storage: store, Observer: seen}) }
		app, both := fiber.New(fiber.Config{AppName: appName}), two()
		app.Get("/stacked", two(), two(), ok)
		app.Post("/a", both, ok)
		app.Post("/b", both, ok)
		app.Use("/api", two(), ok)
		return serve(app)
	}
	first, second := instance(""), instance("")
	first.expect(t, "200 200 200", at("GET /stacked"), at("POST /a"), at("PUT /api/x"))
	equal(t, seen.names(), "GET /stacked, GET /stacked #2, POST /a, ALL /api")
	second.expect(t, "200 429 200 429 200 429", at("POST /b"), at("POST /a"), at("GET /api"), at("GET /api"), at("HEAD /stacked"))
	instance("other").expect(t, "200", at("POST /a"))
}

func TestLimitersOnSomeMethodsAndOnAll(t *testing.T) {
	store, seen := memoryStore(t), new(recorder)
	one := func() fiber.Handler { return limiter.New(limiter.Config{Max: 1, Storage: store, Observer: seen}) }
	app, writes := fiber.New(), one()
	app.Put("/doc", writes, ok).Patch("/doc", writes, ok)
	app.Use("/doc", one(), ok)
	serve(app).expect(t, "200 200 429 429", at("PUT /doc"), at("GET /doc"), at("PATCH /doc"), at("GET /doc"))
	equal(t, seen.names(), "PUT /doc, ALL /doc, PUT /doc, ALL /doc")
}

func TestWrappedIdentity(t *testing.T) {
	store, logs := memoryStore(t), captureLog(t)
	instance := func() server {
		a := limiter.New(limiter.Config{Max: 1, Storage: store})
		b := limiter.New(limiter.Config{Max: 1, Storage: store})
		app := fiber.New()
		app.Get("/a", func(c *fiber.Ctx) error { return a(c) }, ok)
		app.Get("/b", func(c *fiber.Ctx) error { return b(c) }, ok)
		return serve(app)
	}
	instance().expect(t, "200 200 429", at("GET /a"), at("GET /b"))
	equal(t, logs.count("give it a Name"), 2)
	instance().expect(t, "429 429", at("GET /b"), at("GET /a"))
}
