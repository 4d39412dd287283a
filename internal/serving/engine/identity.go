package engine

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/internal/serving/web"
	"github.com/limiter/limiter/internal/stores/shm"
)

// The strings in this file are hashed into stored keys, so they are part of the
// stored format. Every instance of a program must arrive at the same ones.

// twins counts, in a Prefork child, the limiters of each site.
var twins = struct {
	sync.Mutex
	made map[string]int
}{made: map[string]int{}}

// identify opens the counters of a named limiter, and notes how any other was made.
func (l *Limiter[C]) identify(o *Options) {
	line := caller(l.fiber.Package)
	l.watchMaking(line)
	name := l.counting.Name
	l.site = name
	if name == "" {
		first := l.plan.First()
		l.site = fmt.Sprintf("%d %v %q %q %q %s", first.Max, first.Window, o.Methods, o.Include, o.Exclude, line)
	}
	if l.counting.Prefork && !l.hasStore() {
		_ = shm.Join() // now, while the siblings are running; opening the table reports a failure
		twins.Lock()
		l.counting.Twin = twins.made[l.site]
		twins.made[l.site]++
		twins.Unlock()
	}
	if name != "" {
		l.open.Do(func() { l.openCounter(name, "name "+name, l.counting.Twin) })
	}
}

func (l *Limiter[C]) hasStore() bool { return l.counting.Storage != nil || l.counting.Custom != nil }

func (l *Limiter[C]) openCounter(name, identity string, twin int) {
	options := l.counting
	options.Name, options.Identity, options.Twin = name, identity, twin
	l.style.Name = name
	l.counter = count.Open(options)
}

// caller returns the function and line that called the front end.
func caller(frontEnd string) string {
	var pcs [12]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for reached := false; ; {
		frame, more := frames.Next()
		inFrontEnd := strings.HasPrefix(frame.Function, frontEnd+".")
		if !more || reached && !inFrontEnd {
			return fmt.Sprintf("%s:%d", frame.Function, frame.Line)
		}
		reached = inFrontEnd
	}
}

var program = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Path
	}
	return ""
})

// nameAfterPlace opens the counters of an unnamed limiter.
func (l *Limiter[C]) nameAfterPlace(routes web.Routes, app *web.App) {
	wrapped := false
	l.open.Do(func() {
		place, found := routes.PlaceOf(l.handler)
		twin := 0
		if !found {
			first := l.plan.First()
			wrapped, twin = true, l.counting.Twin
			place = web.Place{Label: fmt.Sprintf("%d/%v", first.Max, first.Window), Identity: l.site}
		}
		l.openCounter(place.Label, fmt.Sprintf("place %q %q %q", program(), app.Name, place.Identity), twin)
	})
	if wrapped && l.hasStore() && l.making == nil {
		l.fiber.Log.Warn("%q is wrapped in another handler, so its counters are known only by its settings and the line that made it; give it a Name", l.style.Name)
	}
}
