package engine

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/serving/keyfunc"
	"github.com/limiter/limiter/internal/serving/web"
	"github.com/limiter/limiter/internal/watch"
)

// listing is a limiter as dashboards see it: a watch.Limiter.
type listing[C any] struct {
	*Limiter[C]
	kind keys.Kind

	mu          sync.Mutex
	description watch.Description
	opened      *count.Counter // nil until an unnamed limiter has its name
	searched    *web.App       // the last app that Locate looked in
}

// enlist shows a new limiter to the dashboards among its Observers.
func (l *Limiter[C]) enlist(o *Options) {
	if !l.counting.Observer.Watched() {
		return
	}
	kind := keyfunc.KindOf(l.call.Key)
	d := watch.Description{
		Site: l.site, Name: l.counting.Name, CountsBy: kind.Label,
		Varies: l.chosenByCallback(), Off: l.plan.Off, DryRun: o.DryRun, Policy: o.OnStorageError,
		Methods: slices.Clone(l.scope.Methods()), Include: trimmed(o.Include), Exclude: trimmed(o.Exclude),
	}
	if d.Name == "" {
		d.Name = "Unnamed, made at " + path.Base(caller(l.fiber.Package))
	}
	for _, rule := range l.plan.Defaults {
		d.Limits = append(d.Limits, rule.Limit)
	}
	l.listing = &listing[C]{Limiter: l, kind: kind, description: d, opened: l.counter}
	l.counting.Observer.Enlist(l.listing)
}

func (l *Limiter[C]) chosenByCallback() bool { return l.call.chooses() && !l.plan.Overrides }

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
	if l.opened != nil {
		d.Store = l.opened.Store()
	}
	return d
}

func (l *listing[C]) Keys(text string) []core.Key { return l.kind.Find(text) }

func (l *listing[C]) Locate(fiberCtx any) {
	c, ok := fiberCtx.(C)
	if !ok {
		return
	}
	app := l.fiber.App(c)
	if l.hasSearched(app) {
		return
	}
	routes := l.fiber.Routes(c)
	if len(routes.Holding(l.handler)) > 0 {
		l.nameAfterPlace(routes, app)
		l.mountedIn(routes)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.searched = app
}

func (l *listing[C]) hasSearched(app *web.App) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.searched == app
}

// mountedIn follows nameAfterPlace. l may be nil.
func (l *listing[C]) mountedIn(routes web.Routes) {
	if l == nil {
		return
	}
	holding := routes.Holding(l.handler)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opened, l.description.Name = l.counter, l.style.Name
	for _, route := range holding {
		if !slices.Contains(l.description.Routes, route) {
			l.description.Routes = append(slices.Clip(l.description.Routes), route)
		}
	}
}
