package engine

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/web"
	"github.com/limiter/limiter/internal/stores/shm"
)

// The strings in this file are hashed into stored keys, so they are part of the
// stored format. Every instance of a program must arrive at the same ones.

// twins counts, in a Prefork child, the limiters of each site. Each has a table of its own, as it would without Prefork.
var twins = struct {
	sync.Mutex
	made map[string]int
}{made: map[string]int{}}

// identify opens the counters of a named limiter, and notes how any other was made.
func (l *Limiter[C]) identify(o *Options) {
	line := inspect.Caller(l.fiber.Package)
	l.checkMaker(line)
	name := l.counter.Name
	l.site = name
	if name == "" {
		first := l.counter.Plan.First()
		l.site = fmt.Sprintf("%d %v %q %q %q %s", first.Max, first.Window, o.Methods, o.Include, o.Exclude, line)
	}
	if o.Prefork && !l.counter.HasStore() {
		_ = shm.Join() // now, while the siblings are running; opening the table reports a failure
		twins.Lock()
		l.twin = twins.made[l.site]
		twins.made[l.site]++
		twins.Unlock()
	}
	if name != "" {
		l.open.Do(func() { l.counter.OpenByName(l.twin) })
	}
}

var program = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Path
	}
	return ""
})

// nameAfterPlace opens the counters of an unnamed limiter.
func (l *Limiter[C]) nameAfterPlace(routes inspect.Routes, app *web.App) {
	wrapped := false
	l.open.Do(func() {
		place, found := routes.PlaceOf(l.alone.handler)
		twin := 0
		if !found {
			first := l.counter.Plan.First()
			wrapped, twin = true, l.twin
			place = inspect.Place{Label: fmt.Sprintf("%d/%v", first.Max, first.Window), Identity: l.site}
		}
		l.counter.Open(place.Label, fmt.Sprintf("place %q %q %q", program(), app.Name, place.Identity), twin)
	})
	if wrapped && l.counter.HasStore() && l.maker == nil {
		l.fiber.Log.Warn("%q is wrapped in another handler, so its counters are known only by its settings and the line that made it; give it a Name", l.counter.Name)
	}
}
