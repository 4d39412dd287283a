// Package storage is the contract for the limiter's backends: the [Counter]
// interface, and the arithmetic that all of them share.
//
// Times are Unix milliseconds and durations are milliseconds throughout.
package storage

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Counter is a backend. An implementation loads the key's [State], calls
// [Apply] and stores the new State, as one atomic step.
type Counter interface {
	// Apply applies op to key. A key is Config.KeyPrefix and then [a-z0-9_], and has
	// at most 64 bytes. Apply should return when ctx ends. It must not retry a write
	// that may have taken effect.
	Apply(ctx context.Context, key string, op Op) (Result, error)
}

// ErrForeignValue means that a store holds something else under a counter's
// key. The store itself is working, and [Reset] clears the key.
var ErrForeignValue = errors.New("the stored value is not a counter of format version 1")

// Kind says what an [Op] does.
type Kind uint8

const (
	// Take uses up Cost if that much is left, and otherwise nothing.
	Take Kind = iota
	// Refund gives Cost back to the window that ends at Charged.
	Refund
	// Peek reports what Take would answer, and uses nothing.
	Peek
	// Reset forgets the key.
	Reset
	// Charge uses up Cost even past the limit. It is for requests that were
	// admitted without the store, in a window that ends at Charged.
	Charge
	// Renew moves slots that were taken in the window that ends at Charged into the
	// current one, so that they do not lapse.
	Renew
	// Block refuses the key until Charged, or for longer if it is blocked already.
	// With a Cost it is a lockout: it adds one to Count, which then lasts for a Window
	// after the block, and it does nothing to a key that is blocked.
	Block
)

// Op is one operation on one key.
type Op struct {
	Kind     Kind
	Sliding  bool  // weigh in the previous window
	KeepsEnd bool  // a running window keeps its end, whatever Window is now
	InFlight bool  // count slots, which lapse unless they are renewed in each Window
	Max      int64 // the limit, or the tokens that a bucket gains in each Window
	Cost     int64 // not negative
	Window   int64 // the window's length, at least 1
	Now      int64 // the caller's clock
	Charged  int64 // for Refund, Charge and Renew: State.End in the Result of the Take
	Burst    int64 // if not 0, the size of a token bucket. See [MaxBucket]
	Ends     int64 // if not 0, the end of a window that opens now
}

// State is what a backend keeps for a key: three numbers from 0 to 2^53-1. The
// zero State is a key never seen. The comments are for a window. Buckets and
// blocks use the fields in their own ways, so leave their meaning to [Apply].
type State struct {
	End      int64 // when the current window ends
	Count    int64 // used in the current window
	Previous int64 // used in the window before, if sliding
}

// Result is the answer to an [Op].
type Result struct {
	Allowed   bool  // Cost fits in what was left
	Remaining int64 // left after the operation
	ResetIn   int64 // until the current window ends, or the bucket is full
	RetryIn   int64 // if not Allowed, until Cost fits
	State     State // as of Op.Now
}

// IncrementFunc makes a [Counter] of a service that can only increment. It
// adds one to key, opening a window of the given length if none is open, and
// returns the new count and the window's end.
//
// It gives plain fixed windows, in which refused requests are counted too.
// Any other operation returns [errors.ErrUnsupported].
type IncrementFunc func(ctx context.Context, key string, window time.Duration) (count int64, resetAt time.Time, err error)

// Apply implements [Counter].
func (f IncrementFunc) Apply(ctx context.Context, key string, op Op) (Result, error) {
	if op.Kind != Take && op.Kind != Charge || op.Cost != 1 || op.Sliding || op.InFlight || op.Burst > 0 {
		return Result{}, fmt.Errorf("an IncrementFunc can only count one request in a fixed window: %w", errors.ErrUnsupported)
	}
	window := op.Window
	if op.Ends != 0 {
		window = max(op.Ends-op.Now, 1)
	}
	count, resetAt, err := f(ctx, key, time.Duration(window)*time.Millisecond)
	if err != nil {
		return Result{}, err
	}
	if count < 1 {
		return Result{}, fmt.Errorf("the IncrementFunc returned %d: it must return the count after adding one", count)
	}
	// The service decides when a window is over, whatever our clock says.
	_, res := Apply(State{End: max(resetAt.UnixMilli(), op.Now+1), Count: count - 1}, op)
	return res, nil
}
