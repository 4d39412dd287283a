package count

import (
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/ledger"
)

// Source says where a Decision's figures come from.
type Source uint8

const (
	// FromStore is the backend, whichever that is.
	FromStore Source = iota
	// FromFallback is this process's view, because the store failed.
	FromFallback
	// FromNowhere means that the policy alone decided, and there are no figures.
	FromNowhere
)

// Decision is one operation on one key, and what came of it.
type Decision struct {
	ledger.Hit
	Outcome core.Outcome
	Source  Source
	Err     error         // why the store did not answer
	Took    time.Duration // in the store, if anyone observes

	held     int64 // the cost that a refund would give back
	refunded bool
	later    *Decision // kept for refunds, so that they allocate nothing
	scratch  []byte
}

// Stopped reports whether the request is turned away.
func (d *Decision) Stopped() bool { return d.Outcome == core.Refused || d.Outcome == core.Unavailable }

// HasFigures reports whether Result holds a count.
func (d *Decision) HasFigures() bool { return d.Source != FromNowhere }

// ResetIn is the milliseconds until the window ends. For a refusal it is the true
// wait, which in a sliding window can end before or after the window does.
func (d *Decision) ResetIn() int64 {
	if d.Outcome == core.Admitted {
		return d.Result.ResetIn
	}
	return d.Result.RetryIn
}

// Cleared gives d the figures of a reset of its key. Nothing is left to refund.
func (d *Decision) Cleared(reset *Decision) {
	d.show(reset)
	atomic.StoreInt64(&d.held, 0)
}

func (d *Decision) show(later *Decision) {
	d.Result.Remaining, d.Result.ResetIn = later.Result.Remaining, later.Result.ResetIn
}

// Refunded reports whether the request was counted, and then given back.
func (d *Decision) Refunded() bool { return d.refunded }
