// Package custom counts in a user's own storage.Counter.
package custom

import (
	"context"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/storage"
)

// Driver gives counter one call at a time for each key, and merges the requests
// that wait meanwhile. Otherwise they would queue for the key's lock inside the
// store, where a long queue looks like a failure.
func Driver(counter storage.Counter) batch.Driver {
	driver := batch.Driver{Grouping: batch.ByKey, Calls: 1, Run: func(b *batch.Batch) { run(counter, b) }}
	if _, increments := counter.(storage.IncrementFunc); increments {
		driver.Grouping = batch.Singly // it can only add one
	}
	return driver
}

func run(counter storage.Counter, b *batch.Batch) {
	entries := b.Entries()
	for i := range entries {
		entries[i].Answer(func(op storage.Op) (storage.Result, error) {
			if b.Context().Err() != nil {
				return storage.Result{}, batch.ErrNotSent
			}
			defer b.Progress()
			return counter.Apply(Context(b), b.Key(), op)
		})
	}
}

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
