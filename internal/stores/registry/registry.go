// Package registry lets those who use one client or pool share what belongs to it.
package registry

import (
	"runtime"
	"sync"
	"weak"
)

// Of holds a Value for each client, for as long as someone else refers to that Value.
type Of[Value any] struct {
	values sync.Map // weak.Pointer[Value] by client
}

// Share returns the Value that client has already, or else fresh. client must be comparable.
func (r *Of[Value]) Share(client any, fresh *Value) *Value {
	pointer := weak.Make(fresh)
	for {
		known, loaded := r.values.LoadOrStore(client, pointer)
		if !loaded {
			runtime.AddCleanup(fresh, func(client any) { r.values.CompareAndDelete(client, pointer) }, client)
			return fresh
		}
		if value := known.(weak.Pointer[Value]).Value(); value != nil {
			return value
		}
		r.values.CompareAndDelete(client, known)
	}
}
