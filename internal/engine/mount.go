package engine

import (
	"slices"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/web"
)

// mostMounts is how many apps a limiter keeps, and so keeps alive.
const mostMounts = 8

// mount is what one look at an app's route stack has shown a limiter.
type mount struct {
	server *fasthttp.Server // each app has its own, and its type is the same in both Fibers
	*web.App

	// The paths on which cors, or encryptcookie, comes after the limiter.
	beforeCORS, beforeDecryption web.Prefixes
	corsSkips                    atomic.Bool
	// mayStore says that the app has middleware that would store a refusal.
	mayStore atomic.Bool

	refusals atomic.Int32 // up to closeLooks
	lookedAt atomic.Int64 // Unix seconds
}

func (l *Limiter[C]) knownMount(server *fasthttp.Server) *mount {
	if mounts := l.mounts.Load(); mounts != nil {
		for _, m := range *mounts {
			if m.server == server {
				return m
			}
		}
	}
	return nil
}

// newMount runs at an app's first request, when its routes are complete.
func (l *Limiter[C]) newMount(c C, server *fasthttp.Server) *mount {
	routes := l.fiber.Routes(c)
	m := &mount{
		server: server, App: l.fiber.App(c),
		beforeCORS:       routes.Behind(l.handler, web.CORS),
		beforeDecryption: routes.Behind(l.handler, web.EncryptCookie),
	}
	m.mayStore.Store(routes.Has(l.fiber.StoresRefusals))
	l.nameAfterPlace(routes, m.App)
	l.listing.mountedIn(routes)

	known, first := l.keepMount(m)
	if first {
		l.checkMount(m)
	}
	return known
}

// keepMount returns the app's mount, and reports whether it is the limiter's first.
func (l *Limiter[C]) keepMount(m *mount) (known *mount, first bool) {
	l.mountMu.Lock()
	defer l.mountMu.Unlock()
	if known := l.knownMount(m.server); known != nil {
		return known, false
	}
	mounts := []*mount{m}
	if old := l.mounts.Load(); old != nil {
		mounts = slices.Concat(mounts, (*old)[:min(len(*old), mostMounts-1)])
	}
	l.mounts.Store(&mounts)
	return m, len(mounts) == 1
}

// closeLooks is how many of the first refusals are checked for a mistake in the
// deployment. After those it is one a second, so that a flood does not pay for it.
const closeLooks = 100

func (m *mount) dueForALook(now int64) bool {
	if m.refusals.Load() < closeLooks {
		m.refusals.Add(1)
		return true
	}
	second := now / 1000
	return m.lookedAt.Load() != second && m.lookedAt.Swap(second) != second
}
