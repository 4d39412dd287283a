package limiter

import (
	"reflect"
	"slices"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/log"

	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/serving/clientaddr"
	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/web"
)

var fiberLog = &report.Log{Warnf: log.Warnf, Infof: log.Infof}

// framework is all that the engine knows of Fiber v3.
var framework = &web.Fiber[fiber.Ctx]{
	Log:            fiberLog,
	IsChild:        fiber.IsChild,
	Package:        reflect.TypeFor[FixedWindow]().PkgPath(),
	StoresRefusals: inspect.Idempotency, // its cache stores no 429

	App:        func(c fiber.Ctx) *web.App { return apps.Of(c.App()) },
	Routes:     routesOf,
	RequestCtx: fiber.Ctx.RequestCtx,
	Context:    fiber.Ctx.Context,
	Method:     func(c fiber.Ctx) string { return c.Method() },
	Path:       func(c fiber.Ctx) string { return c.Path() },
	Next:       fiber.Ctx.Next,
	Params:     func(c fiber.Ctx) (string, []string) { return c.Route().Path, c.Route().Params },
	Param:      func(c fiber.Ctx, name string) string { return c.Params(name) },

	AppendEndpoint: appendEndpoint,

	OnShutdown: func(c fiber.Ctx, f func()) {
		c.App().Hooks().OnPostShutdown(func(error) error { f(); return nil })
	},

	NewError:  func(status int, message string) error { return fiber.NewError(status, message) },
	StatusOf:  web.StatusOf(func(e *fiber.Error) int { return e.Code }),
	Refusing:  dropFreshSession,
	Abandoned: fiber.Ctx.IsAbandoned,
}

var apps = web.Apps[fiber.App]{Read: func(app *fiber.App) *web.App {
	cfg := app.Config()
	return &web.App{
		Name: cfg.AppName, Methods: cfg.RequestMethods, Log: fiberLog,
		Trust: trustOf(&cfg), TrustSettings: "TrustProxy and TrustProxyConfig in fiber.Config",
		CaseSensitive: cfg.CaseSensitive, StrictRouting: cfg.StrictRouting,
		UnescapesPath: cfg.UnescapePath, KeepsHeaderCase: cfg.DisableHeaderNormalizing,
		PlainErrors: reflect.ValueOf(cfg.ErrorHandler).Pointer() == reflect.ValueOf(fiber.DefaultErrorHandler).Pointer(),
	}
}}

func trustOf(cfg *fiber.Config) clientaddr.Trust {
	if !cfg.TrustProxy {
		return clientaddr.NewTrust(cfg.ProxyHeader, nil)
	}
	given := &cfg.TrustProxyConfig
	proxies := slices.Clone(given.Proxies)
	if given.Loopback {
		proxies = append(proxies, "127.0.0.0/8", "::1")
	}
	if given.Private {
		proxies = append(proxies, "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")
	}
	if given.LinkLocal {
		proxies = append(proxies, "169.254.0.0/16", "fe80::/10")
	}
	trust := clientaddr.NewTrust(cfg.ProxyHeader, proxies)
	trust.UnixSocket = given.UnixSocket
	return trust
}

func routesOf(c fiber.Ctx) inspect.Routes {
	stacks := make(inspect.Routes, len(c.App().Stack()))
	for i, routes := range c.App().Stack() {
		for _, r := range routes {
			stacks[i] = append(stacks[i], inspect.NewRoute(r.Method, r.Path, r.Handlers, r == c.Route()))
		}
	}
	return stacks
}

var appendDomain = inspect.DomainAppender[fiber.Route]()

func appendEndpoint(c fiber.Ctx, _ *web.App, buf []byte) []byte {
	route := c.Endpoint()
	if route == nil {
		return buf
	}
	return append(appendDomain(buf, route), route.Path...)
}
