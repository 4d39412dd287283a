package web

import (
	"runtime"
	"sync"
	"sync/atomic"
	"weak"
)

// PerApp keeps a value for each app, for as long as the app is in use. A value must not point to its app.
type PerApp[A, V any] struct {
	all   sync.Map                    // *entry[A, V] by weak pointer
	first atomic.Pointer[entry[A, V]] // most programs have one app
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
	if found, ok := p.all.Load(weak.Make(app)); ok {
		return found.(*entry[A, V]).value
	}
	return nil
}

// Keep gives the app a value unless it has one, and returns the one that it has.
func (p *PerApp[A, V]) Keep(app *A, value *V) (kept *V, isNew bool) {
	e := &entry[A, V]{weak.Make(app), value}
	if found, known := p.all.LoadOrStore(e.app, e); known {
		return found.(*entry[A, V]).value, false
	}
	p.first.CompareAndSwap(nil, e)
	runtime.AddCleanup(app, p.forget, e)
	return value, true
}

func (p *PerApp[A, V]) forget(e *entry[A, V]) {
	p.all.Delete(e.app)
	p.first.CompareAndSwap(e, nil)
}
