package limiter

import (
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/internal/shm"
)

// origin tells limiters apart by how they were made, in a way that every
// instance of a program agrees on.
type origin struct {
	site string // the settings, and the line that made it
	twin int    // in a Prefork child: how many like it were made before
}

var twins struct {
	sync.Mutex
	made map[string]int
}

// newOrigin spells site from what the user gave: it is part of the stored format.
func newOrigin(s *settings, given *Config) origin {
	o := origin{site: s.cfg.Name}
	if s.cfg.Name == "" {
		o.site = fmt.Sprintf("%d %v %q %q %q %s", s.cfg.Max, s.cfg.Expiration, given.Methods, given.Include, given.Exclude, caller())
	}
	if s.cfg.Storage == nil && s.cfg.Counter == nil && fiber.IsChild() {
		_ = shm.Join() // now, while the siblings are running; opening the table reports a failure
		twins.Lock()
		defer twins.Unlock()
		if twins.made == nil {
			twins.made = map[string]int{}
		}
		o.twin = twins.made[o.site]
		twins.made[o.site]++
	}
	return o
}

// caller returns the function and line that called this package.
func caller() string {
	var pcs [8]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, reflect.TypeFor[Config]().PkgPath()+".") {
			return fmt.Sprintf("%s:%d", frame.Function, frame.Line)
		}
	}
}

// mount runs at the first request, when the app's routes are complete.
func (l *Limiter) mount(app *fiber.App) {
	l.bind.Do(func() {
		var program string
		if info, ok := debug.ReadBuildInfo(); ok {
			program = info.Path
		}
		name, found := l.place(app)
		place := name
		if found {
			l.origin.twin = 0
		} else {
			name, place = fmt.Sprintf("%d/%v", l.cfg.Max, l.cfg.Expiration), l.origin.site
			if l.cfg.Storage != nil || l.cfg.Counter != nil {
				warn("%q is wrapped in another handler, so its counters are known only by its settings and the line that made it; give it a Name", name)
			}
		}
		l.open(name, fmt.Sprintf("place %q %q %q", program, app.Config().AppName, place))
	})
	if !l.mounted.Swap(true) {
		l.checkMethods(app)
	}
}

// place names where l is first mounted: "POST /users", "ALL /api #2".
func (l *Limiter) place(app *fiber.App) (string, bool) {
	// Equal Values hold the same closure; equal Pointers only the same code.
	self := reflect.ValueOf(l.handler)
	isSelf := func(h fiber.Handler) bool { return reflect.ValueOf(h) == self } //nolint:govet // see above
	stacks := app.Stack()
	for _, routes := range stacks {
		limiters := map[string]int{}
		for _, route := range routes {
			for _, h := range route.Handlers {
				if reflect.ValueOf(h).Pointer() == self.Pointer() {
					limiters[route.Path]++
				}
				if !isSelf(h) {
					continue
				}
				name := route.Method + " " + route.Path
				if slices.ContainsFunc(stacks[len(stacks)-1], func(r *fiber.Route) bool {
					return r.Method != route.Method && r.Path == route.Path && slices.ContainsFunc(r.Handlers, isSelf)
				}) {
					name = "ALL " + route.Path
				}
				if n := limiters[route.Path]; n > 1 {
					name += fmt.Sprintf(" #%d", n)
				}
				return name, true
			}
		}
	}
	return "", false
}
