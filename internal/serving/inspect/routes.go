package inspect

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Routes is an app's route stack: for each method, its routes in order.
type Routes [][]Route

// Route is one entry of the stack.
type Route struct {
	Method, Path string
	// Handlers are equal if they hold the same closure, and have the same Pointer
	// if they only share their code.
	Handlers []reflect.Value
	// Current marks the route that is serving the request.
	Current bool
}

// NewRoute returns a Route, given the fields of one of Fiber's.
func NewRoute[H any](method, path string, handlers []H, current bool) Route {
	r := Route{Method: method, Path: path, Current: current}
	for _, h := range handlers {
		r.Handlers = append(r.Handlers, reflect.ValueOf(h))
	}
	return r
}

// Place is where a limiter is first mounted.
type Place struct {
	// Label is for people: "POST /users", "ALL /api #2".
	Label string
	// Identity is the same in every instance of a program, and is part of the
	// stored format. A limiter on the first and the last method is ALL here, even if it lacks one between.
	Identity string
}

// PlaceOf finds the handler of a limiter.
func (stacks Routes) PlaceOf(limiter reflect.Value) (Place, bool) {
	places := stacks.places(limiter.Pointer())
	own, found := places[limiter]
	for other, place := range places {
		if other != limiter && place.Identity == own.Identity {
			own.Identity = own.Label // which no other has
		}
	}
	return own, found
}

// places finds every handler that has the given code.
func (stacks Routes) places(code uintptr) map[reflect.Value]Place {
	places := map[reflect.Value]Place{}
	for _, routes := range stacks {
		seen := map[string]int{}
		for _, route := range routes {
			for _, h := range route.Handlers {
				if h.Pointer() != code {
					continue
				}
				seen[route.Path]++
				if _, known := places[h]; !known {
					places[h] = stacks.place(h, &route, seen[route.Path])
				}
			}
		}
	}
	return places
}

func (stacks Routes) place(h reflect.Value, first *Route, nth int) Place {
	where := " " + first.Path
	if nth > 1 {
		where += fmt.Sprintf(" #%d", nth)
	}
	p := Place{Label: first.Method + where, Identity: first.Method + where}
	holds := func(r Route) bool { return r.Path == first.Path && slices.Contains(r.Handlers, h) }
	last := stacks[len(stacks)-1]
	if !slices.ContainsFunc(last, holds) || last[0].Method == first.Method {
		return p
	}
	p.Identity = "ALL" + where
	if !slices.ContainsFunc(stacks, func(routes []Route) bool { return !slices.ContainsFunc(routes, holds) }) {
		p.Label = p.Identity
	}
	return p
}

// Behind returns the paths on which some middleware comes after a limiter. A
// limiter that is wrapped in another handler is taken to end the current route.
func (stacks Routes) Behind(limiter reflect.Value, kind Middleware) (paths Prefixes) {
	for _, routes := range stacks {
		passed, limited := false, ""
		for _, route := range routes {
			prefix := literalPrefix(route.Path)
			overlaps := Prefixes{limited}.Cover(prefix) || Prefixes{prefix}.Cover(limited)
			for _, h := range route.Handlers {
				if h == limiter && !passed {
					passed, limited, overlaps = true, prefix, true
				}
				if passed && overlaps && middlewareAt(h.Pointer())&kind != 0 && !slices.Contains(paths, prefix) {
					paths = append(paths, prefix)
				}
			}
			if route.Current && !passed {
				passed, limited = true, prefix
			}
		}
	}
	return paths
}

// notLiteral is the characters that start a parameter or an escape in a route's template.
const notLiteral = `:*+\`

func literalPrefix(path string) string {
	if i := strings.IndexAny(path, notLiteral); i >= 0 {
		path = path[:i]
	}
	return strings.TrimRight(path, "/")
}

// Prefixes is a set of paths that middleware is mounted on.
type Prefixes []string

// Cover reports whether path starts with one of them.
func (p Prefixes) Cover(path string) bool {
	for _, prefix := range p {
		if len(path) >= len(prefix) && strings.EqualFold(path[:len(prefix)], prefix) {
			return true
		}
	}
	return false
}
