package limiter

import (
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/internal/clientaddr"
)

// ClientIP returns the address that the limiter counts a request by, or the
// zero Addr if it has none, as on a Unix socket.
//
// It follows the app's ProxyHeader, EnableTrustedProxyCheck and TrustedProxies.
// Unlike c.IP() it reads the header from the right, where the proxies write, and
// takes the first entry that is not a trusted proxy.
func ClientIP(c *fiber.Ctx) netip.Addr {
	client, _ := addresses(c)
	return client
}

// addresses returns the address to count by, and the one to judge Exempt by.
func addresses(c *fiber.Ctx) (client, origin netip.Addr) {
	app, peer := appOf(c), clientaddr.Peer(c.Context())
	if app.proxyHeader == "" || app.checksProxies && peer.IsValid() && !app.trusted.Contains(peer) {
		return peer, peer
	}
	return clientaddr.Forwarded(&c.Request().Header, app.proxyHeader, peer, app.trusted)
}

// appSettings is what we use of a fiber.Config, which is slow to copy and
// keeps its parsed proxies to itself.
type appSettings struct {
	app           weak.Pointer[fiber.App]
	proxyHeader   string
	checksProxies bool
	trusted       clientaddr.Ranges

	caseSensitive, strictRouting, unescapesPath, keepsHeaderCase bool
}

var (
	apps    sync.Map // by weak pointer to the app
	lastApp atomic.Pointer[appSettings]
)

func appOf(c *fiber.Ctx) *appSettings {
	if last := lastApp.Load(); last != nil && last.app.Value() == c.App() {
		return last
	}
	key := weak.Make(c.App())
	if known, ok := apps.Load(key); ok {
		lastApp.Store(known.(*appSettings))
		return known.(*appSettings)
	}
	cfg := c.App().Config()
	s := &appSettings{
		app: key, proxyHeader: cfg.ProxyHeader, checksProxies: cfg.EnableTrustedProxyCheck,
		caseSensitive: cfg.CaseSensitive, strictRouting: cfg.StrictRouting, unescapesPath: cfg.UnescapePath,
		keepsHeaderCase: cfg.DisableHeaderNormalizing,
	}
	for _, proxy := range cfg.TrustedProxies {
		if r, err := clientaddr.ParseRange(proxy); err == nil && s.checksProxies {
			s.trusted = append(s.trusted, r)
		}
	}
	if _, raced := apps.LoadOrStore(key, s); !raced {
		runtime.AddCleanup(c.App(), func(key weak.Pointer[fiber.App]) { apps.Delete(key) }, key)
		checkProxies(s)
	}
	lastApp.Store(s)
	return s
}
