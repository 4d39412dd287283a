package engine

import (
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/web"
)

// mount is what one look at an app's route stack has shown a limiter.
type mount struct {
	*web.App

	// beforeDecryption is the paths on which encryptcookie comes after the limiter.
	beforeDecryption inspect.Prefixes

	refusals atomic.Int32 // up to closeLooks
	lookedAt atomic.Int64 // Unix seconds
}

// mounting is a handler that runs a limiter, its own or that of All, and where that is mounted.
type mounting struct {
	handler reflect.Value // the front end's, as the route stack holds it
	home    home
	mounts  web.PerApp[fasthttp.Server, mount] // each app has its own server, whose type is the same in both Fibers
}

// home is a limiter's first app. It keeps that one alive, because a weak pointer is slower to follow.
type home struct {
	once   sync.Once
	server atomic.Pointer[fasthttp.Server] // set after mount
	mount  *mount
}

func (h *home) mountIn(server *fasthttp.Server) *mount {
	if h.server.Load() != server {
		return nil
	}
	return h.mount
}

func (l *Limiter[C]) mountIn(c C, server *fasthttp.Server, by *mounting) *mount {
	if m := by.mounts.Find(server); m != nil {
		return m
	}
	return l.newMount(c, server, by)
}

// newMount runs at an app's first request, when its routes are complete.
func (l *Limiter[C]) newMount(c C, server *fasthttp.Server, by *mounting) *mount {
	routes := l.fiber.Routes(c)
	m := &mount{
		App:              l.fiber.App(c),
		beforeDecryption: routes.Behind(by.handler, inspect.EncryptCookie),
	}
	l.nameAfterPlace(routes, m.App)
	l.listing.mountedIn(routes)
	if m.Limiters.Add(l.counter) {
		l.fiber.OnShutdown(c, m.Limiters.Shutdown)
	}

	m, _ = by.mounts.Keep(server, m)
	by.home.once.Do(func() {
		l.checkMount(m, routes, by.handler)
		by.home.mount = m
		by.home.server.Store(server)
	})
	return m
}

// closeLooks is how many of the first refusals are checked for a mistake in the
// deployment. After those it is one a second, so that a flood does not pay for it.
const closeLooks = 100

func (m *mount) dueForALook(now int64) bool {
	if m.refusals.Load() < closeLooks {
		m.refusals.Add(1)
		return true
	}
	second := now / 1e6
	return m.lookedAt.Load() != second && m.lookedAt.Swap(second) != second
}
