package limiter

import (
	"slices"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/log"

	"github.com/limiter/limiter/internal/clientaddr"
)

// warn logs a mistake in deployment. Each is logged once, with the mend and without any key.
func warn(format string, args ...any) { log.Warnf("limiter: "+format, args...) }

func checkProxies(app *appSettings) {
	switch {
	case app.proxyHeader == "" || len(app.trusted) > 0:
	case app.checksProxies:
		warn("the app has ProxyHeader %q but no TrustedProxies, so the header is read on a Unix socket only; "+
			"list your proxies' addresses in TrustedProxies", app.proxyHeader)
	default:
		warn("the app believes ProxyHeader %q from anyone, so a client that reaches it directly can choose its address; "+
			"set EnableTrustedProxyCheck and list your proxies in TrustedProxies", app.proxyHeader)
	}
}

func (l *Limiter) checkMethods(app *fiber.App) {
	routed := app.Config().RequestMethods
	for _, method := range l.methods {
		if !slices.Contains(routed, method) && method != fiber.MethodHead {
			warn("%q limits the method %q, which the app does not route; mend Config.Methods", l.counter.Name, method)
		}
	}
}

var forwardedHeaders = []string{fiber.HeaderXForwardedFor, fiber.HeaderForwarded, "X-Real-Ip", "Cf-Connecting-Ip", "True-Client-Ip"}

// checkRefusedPeer looks for a proxy that is being counted as one client.
func (l *Limiter) checkRefusedPeer(c *fiber.Ctx) {
	peer := clientaddr.Peer(c.Context())
	if l.proxyWarned.Load() || peer.IsValid() && !peer.IsPrivate() && !peer.IsLoopback() && !peer.IsLinkLocalUnicast() {
		return
	}
	// Where the app reads a header from this peer, origin is something else.
	if _, origin := addresses(c); origin != peer {
		return
	}
	for _, header := range forwardedHeaders {
		if c.Get(header) != "" && !l.proxyWarned.Swap(true) {
			warn("%q refused a request from a private address with the header %s, which the app does not read from it. "+
				"If that is a proxy, all its clients have one address: set ProxyHeader, EnableTrustedProxyCheck and TrustedProxies in fiber.Config",
				l.counter.Name, header)
		}
	}
}

const keylessPatience = 100

// watchKeys reports a limiter whose first hundred requests had no key.
func (l *Limiter) watchKeys(hasKey bool) {
	if hasKey {
		l.keyless.Store(keylessPatience)
	} else if l.keyless.Add(1) == keylessPatience {
		warn("%q found no key in its first %d requests, and let them all pass; "+
			"mount it after the sign-in middleware, and check the cookie, header or local that Config.Key names", l.counter.Name, keylessPatience)
	}
}
