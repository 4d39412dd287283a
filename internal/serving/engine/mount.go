package engine

import (
	"sync"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/web"
)

// mostMounts is how many apps a limiter keeps, and so keeps alive.
const mostMounts = 8

// mount is what one look at an app's route stack has shown a limiter.
type mount struct {
	server *fasthttp.Server // each app has its own, and its type is the same in both Fibers
	*web.App

	// The paths on which cors, or encryptcookie, comes after the limiter.
	beforeCORS, beforeDecryption inspect.Prefixes
	corsSkips                    atomic.Bool
	// mayStore says that the app has middleware that would store a refusal.
	mayStore atomic.Bool

	refusals atomic.Int32 // up to closeLooks
	lookedAt atomic.Int64 // Unix seconds
}

// mounts is a limiter's mount in each app. A new one replaces the oldest.
type mounts struct {
	mu   sync.Mutex // for writing
	kept int
	all  [mostMounts]atomic.Pointer[mount]
}

func (ms *mounts) find(server *fasthttp.Server) *mount {
	for i := range ms.all {
		if m := ms.all[i].Load(); m == nil || m.server == server {
			return m
		}
	}
	return nil
}

// keep returns the app's mount, and reports whether it is the limiter's first.
func (ms *mounts) keep(m *mount) (known *mount, first bool) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if known := ms.find(m.server); known != nil {
		return known, false
	}
	ms.all[ms.kept%mostMounts].Store(m)
	ms.kept++
	return m, ms.kept == 1
}

// newMount runs at an app's first request, when its routes are complete.
func (l *Limiter[C]) newMount(c C, server *fasthttp.Server) *mount {
	routes := l.fiber.Routes(c)
	m := &mount{
		server: server, App: l.fiber.App(c),
		beforeCORS:       routes.Behind(l.handler, inspect.CORS),
		beforeDecryption: routes.Behind(l.handler, inspect.EncryptCookie),
	}
	m.mayStore.Store(routes.Has(l.fiber.StoresRefusals))
	l.nameAfterPlace(routes, m.App)
	l.listing.mountedIn(routes)
	if m.Limiters.Add(l.counter) {
		l.fiber.OnShutdown(c, m.Limiters.Shutdown)
	}

	known, first := l.mounts.keep(m)
	if first {
		l.checkMount(m)
	}
	return known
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
