package registry

import (
	"slices"
	"sync"
	"weak"
)

// List is some values, in the order in which they were added. It keeps none of them alive.
type List[Value any] struct {
	mu       sync.Mutex
	pointers []weak.Pointer[Value]
}

// Add puts value in the list, unless it is there. It reports whether that is the first ever.
func (l *List[Value]) Add(value *Value) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first = l.pointers == nil
	if len(l.pointers) == cap(l.pointers) {
		l.pointers = slices.DeleteFunc(l.pointers, func(p weak.Pointer[Value]) bool { return p.Value() == nil })
	}
	if pointer := weak.Make(value); !slices.Contains(l.pointers, pointer) {
		l.pointers = append(l.pointers, pointer)
	}
	return first
}

// Live returns the values that have not been collected.
func (l *List[Value]) Live() (values []*Value) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, pointer := range l.pointers {
		if value := pointer.Value(); value != nil {
			values = append(values, value)
		}
	}
	return values
}
