// Package batch is the one way to a store that can be slow or fail. Operations
// that are waiting anyway travel together, calls are timed, and a breaker stops
// them while the store is down. There is no timer to fill a batch, and no
// goroutine while all is idle and well.
//
// There is one rule for a call that gets no answer: if it was sent, it is taken to have run.
package batch

import (
	"context"
	"fmt"
)

// Driver is a kind of store.
type Driver struct {
	// Run answers each of a batch's entries. It may outlast the timeout, but its
	// callers have then left.
	Run func(*Batch)
	// RunAlone, if set, is a Run that gives up by itself at the batch's timeout.
	// A lone caller runs it on its own goroutine, which saves half a round trip.
	RunAlone func(*Batch)
	// Server, if set, names the server that holds a key.
	Server func(key string) string
	// HasOldKeys, if set, reports whether any key of format 1 is alive. It may be slow.
	HasOldKeys func(context.Context) (bool, error)
	// Reconnect, if set, is told of each probe that fails. It may write to key.
	Reconnect func(key string, cause error)
	// Warn, if set, logs for the driver. It is the limiter that sets it.
	Warn func(format string, args ...any)

	// Joins says that Run can make several takes as one: see Entry.Joined.
	Joins bool

	Grouping Grouping
	// Calls is how many batches of one lane may be in the store at once.
	// With 1, the next batch waits even for a call that has timed out.
	Calls int
	// Gathers makes the next batch wait until the callers of the last have run. It
	// is for a store whose calls are so slow that to miss one costs more than that.
	Gathers bool
}

// Grouping says which operations share a lane, and so may share a batch.
type Grouping uint8

const (
	// ByServer batches hold any keys of one server.
	ByServer Grouping = iota
	// ByKey batches hold one key.
	ByKey
	// Singly makes a batch of each operation.
	Singly
)

// run turns a panic into an error. On our goroutines it would be out of reach
// of the app's recover middleware, and would end the process.
func (b *Batch) run(driver func(*Batch)) {
	defer func() {
		if p := recover(); p != nil {
			b.Fail(fmt.Errorf("the backend panicked: %v", p))
		}
	}()
	driver(b)
}
