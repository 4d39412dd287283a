package web

import (
	"runtime"
	"sync"
	"sync/atomic"
	"weak"
)

// PerApp keeps a value for each app, and no app alive: a value must not point to its app.
type PerApp[A, V any] struct {
	// first is apart, because most programs have one app. It is quick to find, and
	// needs no cleanup, which would keep the PerApp alive for as long as the app.
	first  atomic.Pointer[entry[A, V]]
	others sync.Map // *V by weak pointer
}

type entry[A, V any] struct {
	app   weak.Pointer[A]
	value *V
}

// Find returns the app's value, or nil.
func (p *PerApp[A, V]) Find(app *A) *V {
	if first := p.first.Load(); first != nil && first.app.Value() == app {
		return first.value
	}
	found, _ := p.others.Load(weak.Make(app))
	value, _ := found.(*V)
	return value
}

// Keep gives the app a value unless it has one, and returns the one that it has.
func (p *PerApp[A, V]) Keep(app *A, value *V) (kept *V, isNew bool) {
	key := weak.Make(app)
	if p.first.CompareAndSwap(nil, &entry[A, V]{key, value}) {
		return value, true
	}
	if first := p.first.Load(); first.app == key {
		return first.value, false
	}
	found, known := p.others.LoadOrStore(key, value)
	if !known {
		runtime.AddCleanup(app, p.others.Delete, any(key))
	}
	return found.(*V), !known
}
