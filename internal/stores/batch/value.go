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

// Apply answers e, and changes v as e asks. It reports whether a take is allowed.
func (v *Value) Apply(e *Entry) bool {
	e.Found = v.state
	if e.Op.Kind == storage.Peek {
		return false
	}
	var res storage.Result
	v.state, res = storage.Apply(v.state, e.Op)
	if v.state != e.Found {
		v.changedBy = &e.Op
	}
	return res.Allowed
}

// ApplyAll answers entries, given the Value of each key. A key that has none is locked.
func ApplyAll(entries []Entry, valueOf func(key string) *Value) {
	for len(entries) > 0 {
		group := Group(entries)
		entries = entries[len(group):]
		storage.Together(len(group), func(i int, kind storage.Kind) bool {
			e := &group[i]
			v := valueOf(e.Key)
			if v == nil {
				e.Fail(ErrLocked)
				return false
			}
			if kind == storage.Take {
				return v.Apply(e)
			}
			peek := e.Op
			peek.Kind, e.Found = storage.Peek, v.state
			_, res := storage.Apply(v.state, peek)
			return res.Allowed
		})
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
