package behaviour

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing/fstest"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/basicauth"
	"github.com/gofiber/fiber/v2/middleware/cors"
	"github.com/gofiber/fiber/v2/middleware/filesystem"
	"github.com/gofiber/fiber/v2/middleware/healthcheck"
	"github.com/gofiber/fiber/v2/middleware/logger"
	"github.com/gofiber/fiber/v2/middleware/monitor"
	"github.com/gofiber/fiber/v2/middleware/proxy"
	"github.com/gofiber/fiber/v2/middleware/session"
	"github.com/gofiber/fiber/v2/middleware/timeout"
	"github.com/valyala/fasthttp"
)

// This file has what is spelled differently in Fiber v3. Its twin is
// fiberv3/testdata/fiber_test.go.

const version = 2

// trusting returns the settings of an app behind proxies, or on a Unix socket.
func trusting(header string, proxies ...string) fiber.Config {
	return fiber.Config{ProxyHeader: header, EnableTrustedProxyCheck: true, TrustedProxies: proxies}
}

func listen(app *fiber.App, ln net.Listener) {
	app.Handler() // builds the routes
	_ = app.Server().Serve(ln)
}

func mount(app *fiber.App, prefix string, sub *fiber.App) { app.Mount(prefix, sub) }

func queryInt(c *fiber.Ctx, name string, otherwise ...int) int { return c.QueryInt(name, otherwise...) }

func setContext(c *fiber.Ctx, ctx context.Context) { c.SetUserContext(ctx) }

func forward(c *fiber.Ctx, url string) error { return proxy.Do(c, url) }

func corsFor(skip func(*fiber.Ctx) bool) fiber.Handler {
	return cors.New(cors.Config{AllowOrigins: origin, ExposeHeaders: "X-Own", Next: skip})
}

func withTimeout(h fiber.Handler) fiber.Handler { return timeout.NewWithContext(h, time.Minute) }

func requestCtx(c *fiber.Ctx) *fasthttp.RequestCtx { return c.Context() }

func quietLogger() fiber.Handler { return logger.New(logger.Config{Output: io.Discard}) }

// ownNeighbours returns the middleware that the other Fiber lacks, or spells differently.
func ownNeighbours() map[string]neighbour {
	sessions := session.New()
	files := http.FS(fstest.MapFS{"file": {Data: make([]byte, 20_000)}})
	return map[string]neighbour{
		"basicauth":   {handler: basicauth.New(basicauth.Config{Authorizer: func(string, string) bool { return true }}), auth: "Basic YTpi"},
		"filesystem":  {handler: filesystem.New(filesystem.Config{Root: files}), answers: "/file"},
		"healthcheck": {handler: healthcheck.New(), answers: "/livez"},
		"monitor":     {handler: monitor.New(), answers: "/monitor", answersAll: true},
		"session": {handler: func(c *fiber.Ctx) error {
			s, err := sessions.Get(c)
			if err != nil {
				return err
			}
			return errors.Join(c.Next(), s.Save())
		}},
	}
}
