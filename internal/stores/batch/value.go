package batch

import (
	"time"

	"github.com/limiter/limiter/storage"
)

// Value is one key's value between the read and the write, for the stores that
// are changed in Go.
type Value struct {
	found, state storage.State
	changedBy    *storage.Op // the last that did
}

// Read takes what a store holds. No bytes means that it holds nothing.
func Read(b []byte) Value {
	found := storage.StateOf(b)
	return Value{found: found, state: found}
}

// Apply answers e, and changes v as e asks.
func (v *Value) Apply(e *Entry) {
	e.Found = v.state
	if e.Op.Kind == storage.Peek {
		return
	}
	v.state, _ = storage.Apply(v.state, e.Op)
	if v.state != e.Found {
		v.changedBy = &e.Op
	}
}

// Changed reports whether v has to be written back.
func (v *Value) Changed() bool { return v.state != v.found }

// Bytes returns what to write.
func (v *Value) Bytes() []byte {
	if v.state == (storage.State{}) {
		return new(storage.Record).Bytes()
	}
	return v.state.Bytes()
}

// Expires returns the Unix millisecond from which a changed v may be deleted.
func (v *Value) Expires() int64 { return v.state.Expires(*v.changedBy) }

// TTL returns how long to keep a changed v.
func (v *Value) TTL() time.Duration { return v.state.TTL(*v.changedBy) }
