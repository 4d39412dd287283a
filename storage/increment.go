package storage

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// IncrementFunc makes a [Counter] of a service that can only increment. It
// adds one to key, opening a window of the given length if none is open, and
// returns the new count and the window's end.
//
// It gives plain fixed windows, in which refused requests are counted too.
// Any other operation returns [errors.ErrUnsupported].
type IncrementFunc func(ctx context.Context, key string, window time.Duration) (count int64, resetAt time.Time, err error)

// Apply implements [Counter].
func (f IncrementFunc) Apply(ctx context.Context, key string, op Op) (Result, error) {
	if op.Kind != Take || op.Cost != 1 || op.Repeats != 0 || len(op.Limits) != 1 || op.Limits[0].Algorithm > Calendar {
		return Result{}, fmt.Errorf("an IncrementFunc can only count one request in a fixed window: %w", errors.ErrUnsupported)
	}
	found := Count{ID: op.Limits[0].ID, Algorithm: op.Limits[0].Algorithm}
	found.roll(&op.Limits[0], op.At)
	count, resetAt, err := f(ctx, key, time.Duration((found.Time-op.At+999)/1000)*time.Millisecond)
	if err != nil {
		return Result{}, err
	}
	if count < 1 {
		return Result{}, fmt.Errorf("the IncrementFunc returned %d: it must return the count after adding one", count)
	}
	// The service decides when a window is over, whatever our clock says.
	found.Time, found.Used = min(max(resetAt.UnixMicro(), op.At+1), MaxCount), float64(min(count-1, MaxCount))
	found.Span = max(found.Span, found.Time-op.At)
	_, res := Apply((&Record{Counts: []Count{found}}).Encode(), op)
	return res, nil
}
