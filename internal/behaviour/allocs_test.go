//go:build !race

// Under the race detector sync.Pool drops what it is given.

package behaviour

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

type discard struct{}

func (discard) OnDecision(limiter.Decision)    {}
func (discard) OnStorage(limiter.StorageEvent) {}

func TestNoAllocations(t *testing.T) {
	for name, cfg := range map[string]limiter.Config{
		"default":      {},
		"address":      {Key: limiter.ByIP()},
		"session":      {Key: limiter.BySession()},
		"user":         {Key: limiter.Join(limiter.ByUser("number"), limiter.ByUser("bytes"), limiter.ByUser("stringer"))},
		"organization": {Key: limiter.ByOrganizationIP("number")},
		"others":       {Key: limiter.Join(limiter.FirstOf(limiter.ByHeader("None"), limiter.ByHeader("K")), limiter.ByParam("p"), byQuery("q"))},
		"route":        {Key: limiter.ByRoute()},
		"lockout":      {Lockout: []time.Duration{time.Hour}},
		"scope":        {Include: []string{"/api/a"}, Exclude: []string{"/x/*"}, Methods: []string{"GET"}, Exempt: []string{"10.9.0.0/16"}},
		"features": {
			LimiterMiddleware: limiter.SlidingWindow{}, SkipFailedRequests: true, Observer: discard{},
			Headers: limiter.RateLimitHeaders | limiter.XRateLimitHeaders | limiter.IETFHeaders,
		},
	} {
		for limit, status := range map[int]int{math.MaxInt: 200, 1: 429} {
			cfg.Max = limit
			locals := map[any]any{"number": 1234567, "bytes": []byte("id"), "stringer": &stringer{"id"}}
			app := fiber.New(proxied)
			app.Get("/api/:p", func(c *fiber.Ctx) error {
				for key, value := range locals {
					requestCtx(c).SetUserValue(key, value) // v3's Locals allocates
				}
				return c.Next()
			}, limiter.New(limiter.Config{Max: math.MaxInt}), limiter.New(cfg), ok)
			ctx, err := request{"10.0.0.1", "GET /API/%61?q=1", "K: k", "X-Forwarded-For: [2001:db8::1]:80, 10.0.0.2:80", betterAuth + "to%6Ben.sig"}.parse()
			testserver.Must(t, err)
			handler := app.Handler()
			handler(ctx) // so that the first refusal, which has one-off work, is AllocsPerRun's warm-up
			allocs := testing.AllocsPerRun(100, func() {
				ctx.Response.Reset()
				ctx.ResetUserValues()
				handler(ctx)
			})
			if allocs != 0 || ctx.Response.StatusCode() != status {
				t.Errorf("%s: %v allocations and status %d, want none and %d", name, allocs, ctx.Response.StatusCode(), status)
			}
		}
	}
}

func TestNoAllocationsForAHandlersError(t *testing.T) {
	failure := fmt.Errorf("login: %w", fiber.ErrUnauthorized)
	allocs := func(first fiber.Handler) float64 {
		s := behind(first, func(*fiber.Ctx) error { return failure }, fiber.Config{ErrorHandler: func(*fiber.Ctx, error) error { return nil }})
		ctx, _ := get().parse()
		return testing.AllocsPerRun(100, func() {
			ctx.ResetUserValues()
			s.handler(ctx)
		})
	}
	equal(t, allocs(limiter.New(limiter.Config{SkipFailedRequests: true})), allocs(func(c *fiber.Ctx) error { return c.Next() }))
}

func TestNoAllocationsForAnyKind(t *testing.T) {
	plan := limits{{Max: 1e9, Name: "named"}, {Max: 1e9, Burst: 1e9}, {Max: 1e9, Period: limiter.Month, Zone: time.Local}, {Max: 9, InFlight: true}}
	spent := append(limits{{Max: 1, Window: time.Hour}}, plan...)
	for name, cfg := range map[string]limiter.Config{"list": {Limits: plan}, "callback": {LimitsFunc: func(*fiber.Ctx) limits { return plan }}, "refused": {Limits: spent}} {
		cfg.Name, cfg.Headers, cfg.Observer = name, limiter.IETFHeaders, discard{}
		l := mustLimiter(t, cfg)
		s := behind(l.Handler(), ok)
		ctx, _ := get().parse()
		if allocs := testing.AllocsPerRun(300, func() {
			ctx.Response.Reset()
			ctx.ResetUserValues()
			s.handler(ctx)
			_ = l.Wait(t.Context(), clientKey, 1, plan[:3]...)
			_, _ = l.TakeKey(t.Context(), clientKey, plan[0])
		}); allocs != 0 {
			t.Errorf("%s: %v allocations, want none", name, allocs)
		}
	}
}

func TestNoAllocationsUnderAll(t *testing.T) {
	for most, status := range map[int]int{1e9: 200, 1: 429} {
		s := behind(limiter.All(
			mustLimiter(t, limiter.Config{Name: "user", Max: most, Key: limiter.ByHeader("K"), SkipFailedRequests: true}),
			mustLimiter(t, limiter.Config{Name: "slots", Limits: limits{{Max: 9, InFlight: true, Name: "open"}}, Headers: limiter.IETFHeaders}),
			mustLimiter(t, limiter.Config{
				Name: "quota", Limits: limits{{Max: 1e9, Period: limiter.Month, Anchor: time.Now(), Soft: true}},
				Thresholds: []int{80}, OnThreshold: func(limiter.Threshold) {},
			}),
		), ok)
		ctx, _ := get("K: k").parse()
		allocs := testing.AllocsPerRun(300, func() {
			ctx.Response.Reset()
			ctx.ResetUserValues()
			s.handler(ctx)
		})
		if allocs != 0 || ctx.Response.StatusCode() != status {
			t.Errorf("%v allocations and status %d, want none and %d", allocs, ctx.Response.StatusCode(), status)
		}
	}
}

func TestAHoldAllocatesOnce(t *testing.T) {
	l := mustLimiter(t, limiter.Config{Name: "tokens", Max: 1e9})
	if allocs := testing.AllocsPerRun(300, func() {
		hold, _ := l.Reserve(t.Context(), clientKey, 5)
		_ = hold.Settle(t.Context(), 1)
	}); allocs != 1 {
		t.Errorf("%v allocations, want 1", allocs)
	}
}

func TestNoAllocationsInAnyOfManyApps(t *testing.T) {
	limit := limiter.New(limiter.Config{Max: math.MaxInt})
	var apps []server
	for range 20 {
		apps = append(apps, behind(limit, ok))
	}
	ctx, _ := get().parse()
	equal(t, testing.AllocsPerRun(300, func() { // enough runs to outweigh the goroutines that add the shutdown hooks
		for _, app := range apps {
			ctx.ResetUserValues()
			app.handler(ctx)
		}
	}), 0)
}
