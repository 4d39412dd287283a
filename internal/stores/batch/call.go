package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/limiter/limiter/storage"
)

// ErrTimeout is the error for a call that the store did not answer in time.
var ErrTimeout = fmt.Errorf("no answer within the storage timeout: %w", context.DeadlineExceeded)

// ErrNotSent is a driver's error for an operation that it left out, because the
// batch had timed out.
var ErrNotSent = errors.New("not sent: the call before it took longer than the storage timeout")

// ErrLocked is a driver's error for one key, which it leaves out so that others need not wait.
var ErrLocked = errors.New("another transaction keeps the key's row locked")

// ErrApart is a driver's error for joined takes whose keys may lie on different servers.
var ErrApart = fmt.Errorf("the keys cannot be changed in one step: %w", errors.ErrUnsupported)

// Call is an operation on a stored key, and its answer.
type Call struct {
	Key string
	// Op's slices must never change, because a driver may outlast the Call. After an
	// answer, Op is as it ran: on the store's clock, and with the calls ahead that were
	// like it as its Repeats. To apply it to Found then gives this Call's Result.
	Op storage.Op
	Answer

	batch   *Batch // nil once it has an Answer
	entry   int    // in the batch
	repeats int64  // the entry's, when this call had been added
}

// Answer is what came of a Call.
type Answer struct {
	// Answered says that the store gave Found.
	Answered bool
	Found    storage.State
	// Skew is how far the store's clock is ahead of ours.
	Skew int64
	// Order is higher for calls that ran later. It is 0 if a later one has the same Found.
	Order uint64

	Err error
	// Sent says that the call is taken to have run in spite of Err.
	Sent bool
	// Reported says that another call has been given this Err as news.
	Reported bool
}

// collect takes the answer from a batch that has ended, or that the caller is leaving.
func (c *Call) collect() {
	b := c.batch
	c.batch = nil
	if b.batcher.driver.Gathers {
		defer b.callers.Done()
	}
	if !b.finished.Load() {
		c.Answer = Answer{Err: ErrTimeout, Sent: b.sending.Load() != withdrawn, Reported: b.reported.Swap(true)}
		return
	}
	e := &b.entries[c.entry]
	if e.err != nil {
		c.Answer = Answer{Err: e.err, Sent: e.lost, Reported: b.reported.Swap(true)}
		return
	}
	c.Answer = Answer{Answered: true, Found: e.Found, Skew: e.Skew, Order: e.order}
	if c.repeats != e.Op.Repeats {
		c.Order = 0
	}
	c.Op = e.Op
	c.Op.Repeats = c.repeats
}
