package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

// TestDashboardOfFiveMinutes makes the manual's picture: with -screenshots, copy
// manual.png to docs/dashboard.png.
func TestDashboardOfFiveMinutes(t *testing.T) {
	redis := testserver.StartRedis(t)
	app := pictured(t, redis)
	handlers := []fasthttp.RequestHandler{app.Handler(), pictured(t, redis).Handler()}
	defer runtime.KeepAlive(handlers) // a dashboard reports only while it is in use
	send := func(n int, address, method, path string) {
		for range n {
			var ctx fasthttp.RequestCtx
			ctx.Init(new(fasthttp.Request), &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, nil)
			ctx.Request.SetRequestURI(path)
			ctx.Request.Header.SetMethod(method)
			ctx.Request.Header.Set("X-Forwarded-For", address)
			ctx.Request.Header.Set("Account", "ada@example.com")
			handlers[len(address)%2](&ctx)
		}
	}

	start, random := time.Now().Add(-5*time.Minute), rand.New(rand.NewPCG(1, 2))
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(start))
		for second := range 300 {
			for range 22 + int(6*math.Sin(float64(second)/25)) + random.IntN(12) {
				send(1, fmt.Sprint("198.51.100.", random.IntN(200)), "GET", "/api/contacts")
			}
			if 150 <= second && second < 230 {
				send(18+random.IntN(8), "2001:db8:85a3::8a2e:370:7334", "GET", fmt.Sprint("/api/contacts/", 4000+second))
			}
			if second > 200 && second%3 == 0 {
				send(1, "198.51.100.214", "GET", "/api/search")
			}
			time.Sleep(time.Second)
		}
	})
	t.Parallel() // not before, since a fake clock must not meet other tests' pooled timers
	send(46, "203.0.113.66", "POST", "/sign-in")
	send(2, "192.0.2.17", "POST", "/sign-in")

	p := openTab(t, listen(t, app)+pagePath)
	p.shows("#keys", "203.0.113.66 41 from there 192.0.2.17 2 from there")
	p.lookUp("mallory@example.com")
	p.confirm("Block: failed-logins", "Stolen account")
	p.shows("#blocks", "sam@example.com Stolen account")
	p.lookUp("ada@example.com")
	p.shows("#found", "is refused by failed-logins")
	p.shows("#stores", "Redis Working all 2 instances")
	p.eval("document.activeElement.blur()")
	p.view(1200, "light")
	p.save("manual")
}

func pictured(t *testing.T, redis *testserver.Redis) *fiber.App {
	store, app := testserver.Storage(t, redis.Addr), behindProxy()
	board := newDashboard(t, dashboard.Config{Storage: store, Manage: hasToken, Operator: func(*fiber.Ctx) string { return "sam@example.com" }})
	account := func(c *fiber.Ctx) string { return c.Get("Account") }
	app.All("/ops/limits", board.Handler())
	app.Use("/api", limiter.New(limiter.Config{Name: "api", Max: 60, Window: "10s", Observer: board}))
	app.Get("/api/search", limiter.New(limiter.Config{Name: "search", Max: 10, DryRun: true, Observer: board}), ok)
	app.Get("/api/*", ok)
	app.Post("/sign-in", limiter.New(limiter.Config{Name: "failed-logins", Max: 5, Window: "15m", KeyGenerator: account, Observer: board, Storage: store}), ok)
	return app
}
