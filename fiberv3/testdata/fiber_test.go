package behaviour

import (
	"context"
	"io"
	"net"
	"testing/fstest"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/basicauth"
	"github.com/gofiber/fiber/v3/middleware/cors"
	"github.com/gofiber/fiber/v3/middleware/healthcheck"
	"github.com/gofiber/fiber/v3/middleware/hostauthorization"
	"github.com/gofiber/fiber/v3/middleware/logger"
	"github.com/gofiber/fiber/v3/middleware/paginate"
	"github.com/gofiber/fiber/v3/middleware/proxy"
	"github.com/gofiber/fiber/v3/middleware/responsetime"
	"github.com/gofiber/fiber/v3/middleware/session"
	"github.com/gofiber/fiber/v3/middleware/sse"
	"github.com/gofiber/fiber/v3/middleware/static"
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

func corsFor(skip func(fiber.Ctx) bool) fiber.Handler {
	return cors.New(cors.Config{AllowOrigins: []string{origin}, ExposeHeaders: []string{"X-Own"}, Next: skip})
}

func withTimeout(h fiber.Handler) fiber.Handler {
	return timeout.New(h, timeout.Config{Timeout: time.Minute})
}

func requestCtx(c fiber.Ctx) *fasthttp.RequestCtx { return c.RequestCtx() }

func quietLogger() fiber.Handler { return logger.New(logger.Config{Stream: io.Discard}) }

func ownNeighbours() map[string]neighbour {
	files := fstest.MapFS{"file": {Data: make([]byte, 20_000)}}
	events := sse.New(sse.Config{Handler: func(_ fiber.Ctx, s *sse.Stream) error { return s.Comment("hello") }})
	return map[string]neighbour{
		"basicauth":         {handler: basicauth.New(basicauth.Config{Authorizer: func(string, string, fiber.Ctx) bool { return true }}), auth: "Basic YTpi"},
		"healthcheck":       {handler: healthcheck.New(), answers: "/livez", answersAll: true},
		"hostauthorization": {handler: hostauthorization.New(hostauthorization.Config{AllowedHosts: []string{"127.0.0.1"}})},
		"paginate":          {handler: paginate.New()},
		"responsetime":      {handler: responsetime.New()},
		"session":           {handler: session.New()},
		"sse":               {handler: events, answers: "/events", answersAll: true},
		"static":            {handler: static.New("", static.Config{FS: files}), answers: "/file"},
	}
}
