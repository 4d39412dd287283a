package web

import (
	"net/netip"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/serving/clientaddr"
	"github.com/limiter/limiter/internal/serving/inspect"
)

// App is what we use of a fiber.Config, which is slow to copy.
type App struct {
	Name    string
	Methods []string
	Log     *report.Log

	clientaddr.Trust
	// TrustSettings names the fields that say which proxies to trust.
	TrustSettings string

	CaseSensitive, StrictRouting, UnescapesPath, KeepsHeaderCase bool
	// PlainErrors says that the app has Fiber's default ErrorHandler.
	PlainErrors bool

	// Limiters are shut down with the app.
	Limiters counting.Group

	router     *inspect.Router
	routerOnce sync.Once
	unreadable report.Once
}

// Router returns the app's Router. Only the first call makes it.
func (a *App) Router(newRouter func() *inspect.Router) *inspect.Router {
	a.routerOnce.Do(func() { a.router = newRouter() })
	return a.router
}

// Client is where a request comes from.
type Client struct {
	Addr netip.Addr
	// StandIn says that Addr is a proxy's, because its header named no client.
	StandIn bool
}

// ClientOf follows the app's proxy settings.
func (a *App) ClientOf(ctx *fasthttp.RequestCtx, peer netip.Addr) Client {
	if !a.Reads(peer) {
		return Client{Addr: peer}
	}
	addr, found := a.Forwarded(&ctx.Request.Header)
	if addr.IsValid() {
		return Client{Addr: addr}
	}
	if found && !a.unreadable.Done() {
		a.unreadable.Warn(a.Log, "a request's %s header gave no client address, so it was counted by the proxy's. "+
			"Check that ProxyHeader names the header that your proxy sets", a.Header)
	}
	return Client{Addr: peer, StandIn: found}
}

func (a *App) checkProxies() {
	switch {
	case a.Header == "":
	case a.BelievesEveryone():
		a.Log.Warn("the app believes ProxyHeader %q from anyone, so a client that reaches it directly can choose its address. "+
			"To trust only your proxies, set %s", a.Header, a.TrustSettings)
	case !a.ListsProxies() && !a.UnixSocket:
		a.Log.Warn("the app has ProxyHeader %q but trusts no proxy, so the header is never read. Set %s", a.Header, a.TrustSettings)
	case !a.ListsProxies():
		a.Log.Warn("the app has ProxyHeader %q but trusts no proxy's address, so the header is read on a Unix socket only. "+
			"For other proxies, set %s", a.Header, a.TrustSettings)
	}
}

// Apps remembers the App of each *fiber.App.
type Apps[A any] struct {
	Read func(*A) *App

	known PerApp[A, App]
}

// Of returns the App of fiberApp.
func (apps *Apps[A]) Of(fiberApp *A) *App {
	if app := apps.known.Find(fiberApp); app != nil {
		return app
	}
	app, isNew := apps.known.Keep(fiberApp, apps.Read(fiberApp))
	if isNew {
		app.checkProxies()
	}
	return app
}
