// Package custom counts in a user's own storage.Counter.
package custom

import (
	"context"
	"errors"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/storage"
)

// Driver gives counter one call at a time for each key, and merges the requests
// that wait meanwhile. Otherwise they would queue for the key's lock inside the
// store, where a long queue looks like a failure.
func Driver(counter storage.Counter) batch.Driver {
	if increment, only := counter.(storage.IncrementFunc); only {
		return batch.Driver{Grouping: batch.Singly, Calls: 1, Run: func(b *batch.Batch) { runIncrements(increment, b) }}
	}
	return batch.Driver{Grouping: batch.ByKey, Calls: 1, Run: func(b *batch.Batch) {
		for i := range b.Entries() {
			e := &b.Entries()[i]
			apply(counter, b, e, e.Op)
		}
	}}
}

// apply reports whether the Counter answered.
func apply(counter storage.Counter, b *batch.Batch, e *batch.Entry, op storage.Op) bool {
	if !b.Send() {
		e.Fail(batch.ErrNotSent)
		return false
	}
	res, err := counter.Apply(Context(b), e.Key, op)
	b.Progress()
	e.Found = res.Found
	e.FailWrite(err)
	return err == nil
}

// runIncrements pays a debt one request at a time, which is all that the service can add.
func runIncrements(increment storage.IncrementFunc, b *batch.Batch) {
	e := &b.Entries()[0]
	if e.Op.Kind != storage.Adjust {
		apply(increment, b, e, e.Op)
		return
	}
	paid := false
	for _, change := range e.Op.Changes {
		for range change.Amount {
			if !apply(increment, b, e, storage.Op{At: e.Op.At, Cost: 1, Limits: []storage.Limit{*change.Limit}}) {
				if paid {
					e.Lose(errPartlyPaid)
				}
				return
			}
			paid = true
			e.Op.Changes = []storage.Change{{Limit: change.Limit, Amount: 1}} // all that Found lacks
		}
	}
}

var errPartlyPaid = errors.New("the IncrementFunc failed partway through a debt")

// Context returns the context for one call to a user's code.
func Context(b *batch.Batch) context.Context {
	return withDeadline{b.Context(), time.Now().Add(b.Timeout())}
}

// withDeadline shows the timeout to a Counter that sets its own deadlines from it.
type withDeadline struct {
	context.Context
	deadline time.Time
}

func (c withDeadline) Deadline() (time.Time, bool) { return c.deadline, true }

func (c withDeadline) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}
