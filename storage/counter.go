// Package storage is the contract for the limiter's backends: the [Counter]
// interface, the record that is kept for each key, and its arithmetic.
//
// A backend needs only [Counter], [State] and [Apply]. Unless a comment says
// otherwise, times are Unix microseconds and durations are microseconds.
package storage

import (
	"context"
	"errors"
)

// Counter is a backend. An implementation loads the key's [State], calls
// [Apply] and stores the new State, as one atomic step.
type Counter interface {
	// Apply applies op to key, and returns the Result that [Apply] gave. A key is
	// Config.KeyPrefix and then [a-z0-9_], and has at most 64 bytes. Apply should
	// return when ctx ends. It must not retry a write that may have taken effect.
	Apply(ctx context.Context, key string, op Op) (Result, error)
}

// ErrForeignValue means that a store holds something else under a record's key.
// The store itself is working, and [Reset] clears the key.
var ErrForeignValue = errors.New("the stored value is not one of the limiter's records")

// Apply returns the State to keep after op, and op's Result. A State that comes
// back unchanged need not be stored, and the zero State can be deleted.
func Apply(s State, op Op) (State, Result) {
	var record Record
	res := Result{Found: s}
	ours := record.Decode(s) == nil
	if !ours && op.Kind != Reset {
		return s, res
	}
	if record.Apply(&op, &res) {
		return record.Encode(), res
	}
	return s, res
}
