package web

import (
	"runtime"
	"sync"
	"weak"
)

// PerApp keeps a value for each app, and no app alive: a value must not point to its app.
// An app that has a value keeps the PerApp alive.
type PerApp[A, V any] struct {
	values sync.Map // *V by weak pointer
}

// Find returns the app's value, or nil.
func (p *PerApp[A, V]) Find(app *A) *V {
	found, _ := p.values.Load(weak.Make(app))
	value, _ := found.(*V)
	return value
}

// Keep gives the app a value unless it has one, and returns the one that it has.
func (p *PerApp[A, V]) Keep(app *A, value *V) (kept *V, isNew bool) {
	key := weak.Make(app)
	found, known := p.values.LoadOrStore(key, value)
	if !known {
		runtime.AddCleanup(app, p.values.Delete, any(key))
	}
	return found.(*V), !known
}
