package batch

import (
	"cmp"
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

// Request is an operation on a key.
type Request struct {
	Key string
	Op  storage.Op
}

// Answer is what came of a Request. With an Err, the operation took no effect
// unless Lost or Late says otherwise.
type Answer struct {
	storage.Result
	Err error
	// Lost says that the operation may have taken effect, and nobody will tell.
	Lost bool
	// Late is set if the call is still under way.
	Late *Ticket
	// Repeated says that the State, or Err, has been given to another request already.
	Repeated bool
}

// Ticket is one request's place in a batch.
type Ticket struct {
	batch *Batch
	entry int
	ahead int64
	err   error // why there is no batch
}

// Answered returns the store's answer, if it has come. It is never Late.
func (t *Ticket) Answered() (a Answer, come bool) {
	if !t.batch.finished.Load() {
		return a, false
	}
	t.batch.entries[t.entry].answer(t.ahead, &a)
	return a, true
}

// Then calls f, perhaps at once, when the store has answered.
func (t *Ticket) Then(f func()) {
	mu := &t.batch.batcher.mu
	mu.Lock()
	finished := t.batch.finished.Load()
	if !finished {
		t.batch.late = append(t.batch.late, f)
	}
	mu.Unlock()
	if finished {
		f()
	}
}

func (t *Ticket) wait(ctx context.Context, a *Answer) {
	if t.batch == nil {
		a.Err, a.Repeated = t.err, true
		return
	}
	if done := ctx.Done(); done == nil {
		<-t.batch.done
	} else {
		select {
		case <-t.batch.done:
		case <-done:
		}
	}
	var come bool
	*a, come = t.Answered()
	if !come {
		late := *t
		a.Err, a.Late = cmp.Or(context.Cause(ctx), ErrTimeout), &late
	}
	if a.Err != nil {
		a.Repeated = ctx.Err() != nil || t.batch.reported.Swap(true)
	}
}
