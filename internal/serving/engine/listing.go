package engine

import (
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/web"
	"github.com/limiter/limiter/internal/watch"
)

// listing adds a limiter's routes to what dashboards see of it.
type listing[C any] struct {
	counting.Listing
	engine   *Limiter[C]
	searched atomic.Pointer[web.App] // the last app that Locate looked in

	mu          sync.Mutex
	description watch.Description
	opened      bool // false until an unnamed limiter has its name
}

// enlist shows a new limiter to the dashboards among its Observers.
func (l *Limiter[C]) enlist(o *Options) {
	if !l.counter.Observer.Watched() {
		return
	}
	plain := counting.Listing{Limiter: l.counter, Kind: l.call.Key.Kind}
	if l.call.Key.Append == nil {
		plain.Kind = keys.AddressKind(keys.DefaultV6Bits)
	}
	d := plain.Settings()
	d.Site, d.Methods, d.Include, d.Exclude = l.site, slices.Clone(l.scope.Methods()), trimmed(o.Include), trimmed(o.Exclude)
	d.Exempt = l.scope.Exempt()
	if d.Name == "" {
		d.Name = "Unnamed, made at " + path.Base(inspect.Caller(l.fiber.Package))
	}
	l.listing = &listing[C]{Listing: plain, engine: l, description: d, opened: l.counter.Name != ""}
	l.counter.Observer.Enlist(l.listing)
}

func trimmed(patterns []string) (clean []string) {
	for _, pattern := range patterns {
		clean = append(clean, strings.TrimSpace(pattern))
	}
	return clean
}

func (l *listing[C]) Describe() watch.Description {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.description
	if l.opened {
		d.Store = l.Listing.Describe().Store
	}
	return d
}

func (l *listing[C]) Locate(fiberCtx any) {
	c, ok := fiberCtx.(C)
	if !ok {
		return
	}
	app := l.engine.fiber.App(c)
	if l.searched.Load() == app {
		return
	}
	routes := l.engine.fiber.Routes(c)
	if len(l.engine.holding(routes)) > 0 {
		l.engine.nameAfterPlace(routes, app)
		l.mountedIn(routes)
	}
	l.searched.Store(app)
}

// mountedIn follows nameAfterPlace. l may be nil.
func (l *listing[C]) mountedIn(routes inspect.Routes) {
	if l == nil {
		return
	}
	holding := l.engine.holding(routes)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opened, l.description.Name = true, l.Name
	for _, route := range holding {
		if !slices.Contains(l.description.Routes, route) {
			l.description.Routes = append(slices.Clip(l.description.Routes), route)
		}
	}
}
