package limiter

import (
	"reflect"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/log"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/serving/clientaddr"
	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/web"
)

var fiberLog = &report.Log{Warnf: log.Warnf, Infof: log.Infof}

// framework is all that the engine knows of Fiber v2.
var framework = &web.Fiber[*fiber.Ctx]{
	Log:            fiberLog,
	IsChild:        fiber.IsChild,
	Package:        reflect.TypeFor[FixedWindow]().PkgPath(),
	StoresRefusals: inspect.Cache | inspect.Idempotency,

	App:        func(c *fiber.Ctx) *web.App { return apps.Of(c.App()) },
	Routes:     routesOf,
	RequestCtx: (*fiber.Ctx).Context,
	Context:    (*fiber.Ctx).UserContext,
	Method:     func(c *fiber.Ctx) string { return c.Method() },
	Path:       func(c *fiber.Ctx) string { return c.Path() },
	Next:       (*fiber.Ctx).Next,
	Params:     func(c *fiber.Ctx) (string, []string) { return c.Route().Path, c.Route().Params },
	Param:      func(c *fiber.Ctx, name string) string { return c.Params(name) },

	AppendEndpoint: appendEndpoint,

	OnShutdown: func(c *fiber.Ctx, f func()) {
		// To add a hook waits for a shutdown that has begun, and that waits for this request.
		go c.App().Hooks().OnShutdown(func() error { f(); return nil })
	},

	NewError: func(status int, message string) error { return fiber.NewError(status, message) },
	StatusOf: web.StatusOf(func(e *fiber.Error) int { return e.Code }),
}

var apps = web.Apps[fiber.App]{Read: func(app *fiber.App) *web.App {
	cfg := app.Config()
	var proxies []string
	if cfg.EnableTrustedProxyCheck {
		proxies = cfg.TrustedProxies
	}
	trust := clientaddr.NewTrust(cfg.ProxyHeader, proxies)
	trust.Anyone, trust.UnixSocket = !cfg.EnableTrustedProxyCheck, true
	return &web.App{
		Name: cfg.AppName, Methods: cfg.RequestMethods, Log: fiberLog,
		Trust: trust, TrustSettings: "EnableTrustedProxyCheck and TrustedProxies in fiber.Config",
		CaseSensitive: cfg.CaseSensitive, StrictRouting: cfg.StrictRouting,
		UnescapesPath: cfg.UnescapePath, KeepsHeaderCase: cfg.DisableHeaderNormalizing,
		PlainErrors: reflect.ValueOf(cfg.ErrorHandler).Pointer() == reflect.ValueOf(fiber.DefaultErrorHandler).Pointer(),
	}
}}

func routesOf(c *fiber.Ctx) inspect.Routes {
	stacks := make(inspect.Routes, len(c.App().Stack()))
	for i, routes := range c.App().Stack() {
		for _, r := range routes {
			stacks[i] = append(stacks[i], inspect.NewRoute(r.Method, r.Path, r.Handlers, r == c.Route()))
		}
	}
	return stacks
}

// appendEndpoint finds the route that will answer, which v2 does not tell middleware.
func appendEndpoint(c *fiber.Ctx, app *web.App, buf []byte) []byte {
	router := app.Router(func() *inspect.Router { return newRouter(c.App(), app) })
	return append(buf, router.Match(c.Method(), c.Path())...)
}

func newRouter(fiberApp *fiber.App, app *web.App) *inspect.Router {
	var all []inspect.Endpoint
	for _, route := range fiberApp.GetRoutes(true) {
		all = append(all, inspect.Endpoint{Method: route.Method, Template: route.Path})
	}
	config := fiber.Config{CaseSensitive: app.CaseSensitive, StrictRouting: app.StrictRouting, RequestMethods: app.Methods}
	return inspect.NewRouter(all, func(endpoints []inspect.Endpoint) fasthttp.RequestHandler {
		twin := fiber.New(config)
		for i, e := range endpoints {
			twin.Add(e.Method, e.Template, answerWith(inspect.FirstStatus+i))
		}
		twin.Use(answerWith(fiber.StatusNotFound))
		return twin.Handler()
	})
}

func answerWith(status int) fiber.Handler {
	return func(c *fiber.Ctx) error {
		c.Status(status)
		return nil
	}
}
