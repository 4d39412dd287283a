// Package stored applies a batch's entries to a stored value, for the stores
// that are read, changed in Go, and written back.
package stored

import (
	"time"

	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/storage"
)

// Value is one key's value, between the read and the write.
type Value struct {
	found, state storage.State
	wasForeign   bool
	foreign      bool
	changedBy    storage.Op // the last that did
}

// Read decodes what a store holds. No bytes means that it holds nothing.
func Read(b []byte) Value {
	found, ours := format.Decode(b)
	return Value{found: storage.State(found), state: storage.State(found), wasForeign: !ours, foreign: !ours}
}

// Apply answers e, and changes v as e asks.
func (v *Value) Apply(e *batch.Entry) {
	if v.foreign && e.Op.Kind != storage.Reset {
		e.Fail(storage.ErrForeignValue)
		return
	}
	next := e.Apply(v.state)
	if next != v.state || v.foreign {
		v.changedBy = e.Op
	}
	v.state, v.foreign = next, false
}

// Changed reports whether v has to be written back.
func (v *Value) Changed() bool { return v.state != v.found || v.foreign != v.wasForeign }

// Bytes returns what to write.
func (v *Value) Bytes() []byte { return format.Encode(format.State(v.state)) }

// Expires returns the Unix millisecond from which a changed v may be deleted.
func (v *Value) Expires() int64 { return v.state.Expires(v.changedBy) }

// TTL returns how long to keep a changed v.
func (v *Value) TTL() time.Duration { return TTL(v.state, v.changedBy) }

// maxTTL, in seconds, keeps clear of the year 2106, where the memory driver's clock wraps.
const maxTTL = 20 * 365 * 24 * 60 * 60

// TTL only cleans up. Drivers cut it to seconds, and expire up to two early.
func TTL(state storage.State, op storage.Op) time.Duration {
	seconds := (max(state.Expires(op)-op.Now, 0)+999)/1000 + 2
	return time.Duration(min(seconds, maxTTL)) * time.Second
}
