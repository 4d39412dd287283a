package behaviour

import (
	"math"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cache"
	"github.com/gofiber/fiber/v2/middleware/recover"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func stack(configs ...limiter.Config) server {
	app := fiber.New()
	for _, cfg := range configs {
		app.Use(limiter.New(cfg))
	}
	app.Use(ok)
	return serve(app)
}

func TestStackedHeaders(t *testing.T) {
	type cfg = limiter.Config
	const x, ietf, none = limiter.XRateLimitHeaders, limiter.IETFHeaders, limiter.NoHeaders
	for name, test := range map[string]struct {
		stack []cfg
		want  []string
	}{
		"inner is tighter": {[]cfg{{Max: 100}, {Max: 1, Window: "10s"}},
			[]string{"Limit: 1 | Remaining: 0 | Reset: 10", "Limit: 1 | Remaining: 0 | Reset: 10 | Retry-After: 10"}},
		"outer is tighter": {[]cfg{{Max: 2}, {Max: 100}}, []string{"Limit: 2 | Remaining: 1 | Reset: 60"}},
		"the refuser, though both are spent": {[]cfg{{Max: 2, Window: "1h"}, {Max: 1}},
			[]string{"Limit: 1 | Remaining: 0 | Reset: 60", "Limit: 1 | Remaining: 0 | Reset: 60 | Retry-After: 60"}},
		"a tie shows the longer wait": {[]cfg{{Max: 1}, {Max: 1, Window: "1h"}}, []string{"Limit: 1 | Remaining: 0 | Reset: 3600"}},
		"a silent refuser":            {[]cfg{{Max: 9}, {Max: 1, Headers: none}}, []string{"Limit: 9 | Remaining: 8 | Reset: 60", "Retry-After: 60"}},
		"a dry run": {[]cfg{{Max: 9}, {Max: 1, DryRun: true}},
			[]string{"Limit: 9 | Remaining: 8 | Reset: 60", "Limit: 9 | Remaining: 7 | Reset: 60"}},
		"both sets": {[]cfg{{Headers: x | limiter.RateLimitHeaders}},
			[]string{"Limit: 5 | Remaining: 4 | Reset: 60 | X-Limit: 5 | X-Remaining: 4 | X-Reset: 60"}},
		"IETF": {[]cfg{{Name: "api", Max: 60, Window: "10s", Headers: ietf}, {Name: "API", Max: 1, Window: "1h", Headers: ietf}}, []string{
			`Policy: "api";q=60;w=10, "API%-2";q=1;w=3600 | Ratelimit: "api";r=59;t=10;a=59;w=10, "API%-2";r=0;t=3600;a=0;w=3600`,
			`Policy: "api";q=60;w=10, "API%-2";q=1;w=3600 | Ratelimit: "api";r=58;t=10;a=58;w=10, "API%-2";r=0;t=3600;a=0;w=3600 | Retry-After: 3600`}},
		"IETF with a fixed wait": {[]cfg{{Name: "a", Max: 1, Window: "15m", RetryAfter: 30 * time.Second, Headers: ietf}}, []string{
			`Policy: "a";q=1;w=900 | Ratelimit: "a";r=0;t=900;a=0;w=900`, `Policy: "a";q=1;w=900 | Ratelimit: "a";r=0;t=30;a=0;w=30 | Retry-After: 30`}},
		"IETF extremes": {[]cfg{{Name: "a\"\\\r\né", Max: math.MaxInt, Window: "500ms", Headers: ietf}}, []string{
			`Policy: "a\"\\%0D%0A%C3%A9";q=999999999999999 | Ratelimit: "a\"\\%0D%0A%C3%A9";r=999999999999999;t=1;a=999999999999999;w=1`}},
	} {
		t.Run(name, func(t *testing.T) {
			s := stack(test.stack...)
			for _, want := range test.want {
				equal(t, limitHeaders(s.send(get())), want)
			}
		})
	}
}

func TestHeadersSurviveTheHandler(t *testing.T) {
	upstream := fiber.New()
	upstream.Use(limiter.New(limiter.Config{Max: 1000}), ok)
	ln := testserver.Listen(t)
	go listen(upstream, ln)

	for name, handler := range map[string]fiber.Handler{
		"error": func(*fiber.Ctx) error { return fiber.ErrTeapot },
		"panic": func(*fiber.Ctx) error { panic("handler") },
		"reset": func(c *fiber.Ctx) error { c.Response().Reset(); return nil },
		"proxy": func(c *fiber.Ctx) error { return forward(c, "http://"+ln.Addr().String()) },
		"cache": cache.New(cache.Config{StoreResponseHeaders: true}),
	} {
		t.Run(name, func(t *testing.T) {
			app := fiber.New()
			app.Use(recover.New(), limiter.New(), handler, ok)
			s := serve(app)
			equal(t, limitHeaders(s.send(get())), "Limit: 5 | Remaining: 4 | Reset: 60")
			equal(t, limitHeaders(s.send(get())), "Limit: 5 | Remaining: 3 | Reset: 60")
		})
	}
}
