package engine

import (
	"reflect"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/web"
)

// middleware is a handler that runs a limiter, its own or that of All, and its mount in each app.
// An app is known by its server, whose type is the same in both Fibers.
type middleware struct {
	handler reflect.Value // the front end's, as the route stack holds it

	// home is the first app. It is kept alive, because a weak pointer is slower to follow.
	home   atomic.Pointer[home]
	others web.PerApp[fasthttp.Server, mount]
}

type home struct {
	server *fasthttp.Server
	mount  *mount
}

// mount is what a limiter knows of its place in one app.
type mount struct {
	*web.App

	// beforeDecryption is the paths on which encryptcookie comes after the limiter.
	beforeDecryption inspect.Prefixes

	refusals  atomic.Int32 // up to firstChecks
	checkedAt atomic.Int64 // Unix seconds
}

// runBy notes that handler runs l.
func (l *Limiter[C]) runBy(by *middleware, handler func(C) error) {
	by.handler = reflect.ValueOf(handler)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handlers = append(l.handlers, by.handler)
}

// holding returns the routes that run l, alone or under All.
func (l *Limiter[C]) holding(routes inspect.Routes) (labels []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, handler := range l.handlers {
		labels = append(labels, routes.Holding(handler)...)
	}
	return labels
}

func (l *Limiter[C]) mountIn(c C, server *fasthttp.Server, by *middleware) *mount {
	if first := by.home.Load(); first != nil && first.server == server {
		return first.mount
	}
	if m := by.others.Find(server); m != nil {
		return m
	}
	return l.newMount(c, server, by)
}

// newMount runs at an app's first request, when its routes are complete.
func (l *Limiter[C]) newMount(c C, server *fasthttp.Server, by *middleware) *mount {
	routes := l.fiber.Routes(c)
	m := &mount{App: l.fiber.App(c), beforeDecryption: routes.Behind(by.handler, inspect.EncryptCookie)}
	l.nameAfterPlace(routes, m.App)
	l.listing.mountedIn(routes)
	if m.Limiters.Add(l.counter) {
		l.fiber.OnShutdown(c, m.Limiters.Shutdown)
	}
	if by.home.CompareAndSwap(nil, &home{server, m}) {
		l.checkMount(m, routes, by.handler)
	} else if by.home.Load().server != server {
		m, _ = by.others.Keep(server, m)
	}
	return m
}
