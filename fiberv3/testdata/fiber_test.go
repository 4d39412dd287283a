package behaviour

import (
	"context"
	"net"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/cors"
	"github.com/gofiber/fiber/v3/middleware/proxy"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/valyala/fasthttp"
)

// This is internal/behaviour/fiber_test.go for Fiber v3.

const version = 3

func trusting(header string, proxies ...string) fiber.Config {
	return fiber.Config{ProxyHeader: header, TrustProxy: true, TrustProxyConfig: fiber.TrustProxyConfig{Proxies: proxies, UnixSocket: true}}
}

func listen(app *fiber.App, ln net.Listener) {
	_ = app.Listener(ln, fiber.ListenConfig{DisableStartupMessage: true})
}

func mount(app *fiber.App, prefix string, sub *fiber.App) { app.Use(prefix, sub) }

func queryInt(c fiber.Ctx, name string, otherwise ...int) int {
	return fiber.Query(c, name, otherwise...)
}

func setContext(c fiber.Ctx, ctx context.Context) { c.SetContext(ctx) }

func forward(c fiber.Ctx, url string) error {
	previous := proxy.WithSecurityPolicy(proxy.SecurityPolicy{AllowedSchemes: []string{"http"}, AllowPrivateIPs: true})
	defer proxy.WithSecurityPolicy(previous)
	return proxy.Do(c, url, new(fasthttp.Client))
}

func corsFor(origin, expose string, skip func(fiber.Ctx) bool) fiber.Handler {
	return cors.New(cors.Config{AllowOrigins: []string{origin}, ExposeHeaders: []string{expose}, Next: skip})
}

func withTimeout(h fiber.Handler) fiber.Handler {
	return timeout.New(h, timeout.Config{Timeout: time.Minute})
}

func requestCtx(c fiber.Ctx) *fasthttp.RequestCtx { return c.RequestCtx() }
