package batch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/stores/breaker"
)

const (
	// mergeDepth is how many of a key's entries a new call is compared with.
	mergeDepth = 4
	// mostMergedCost keeps the cost of merged calls from overflowing.
	mostMergedCost = 1 << 32
)

// ending is a context that is only a channel, and so costs one allocation.
type ending chan struct{}

func (ending) Deadline() (time.Time, bool) { return time.Time{}, false }
func (e ending) Done() <-chan struct{}     { return e }
func (ending) Value(any) any               { return nil }

func (e ending) Err() error {
	select {
	case <-e:
		return context.Canceled
	default:
		return nil
	}
}

// Batch is the operations of one call to the store.
type Batch struct {
	batcher *Batcher
	lane    *lane
	done    ending // at the answer or the timeout

	firstKey string
	entries  []Entry
	single   [1]Entry // spares a lone request an allocation

	callers sync.WaitGroup // who have yet to take their answers, if the Driver gathers

	sealed     bool // belongs to the goroutine that runs the batch
	sending    atomic.Uint32
	progressed atomic.Bool
	finished   atomic.Bool
	reported   atomic.Bool

	// These are guarded by the Batcher's lock.
	begun     bool
	sentAt    time.Time     // if the pace matters
	age       time.Duration // in steps, see clock.Step
	index     int           // in Batcher.running
	expired   bool
	suspicion *breaker.Suspicion
}

// The values of Batch.sending.
const (
	unsent = iota
	sent
	withdrawn
)

// Send must precede each write. From then on, a timeout leaves the batch's calls in
// doubt. It returns false if the batch has timed out, and nothing may then be written.
func (b *Batch) Send() bool {
	b.sending.CompareAndSwap(unsent, sent)
	return b.sending.Load() == sent && b.done.Err() == nil
}

// Context ends when the batch has timed out. It has no deadline.
func (b *Batch) Context() context.Context { return b.done }

// Timeout is how long the store has to answer.
func (b *Batch) Timeout() time.Duration { return b.batcher.Timeout() }

// Warn logs a fault that no call fails for.
func (b *Batch) Warn(format string, args ...any) {
	if warn := b.batcher.driver.Warn; warn != nil {
		warn(format, args...)
	}
}

// Server names the server that holds the batch's keys.
func (b *Batch) Server() string { return b.lane.server }

// Key returns the first key: under ByKey, the only one.
func (b *Batch) Key() string { return b.firstKey }

// Progress starts the timeout again, because the store has answered one part of
// a call that takes several, such as opening a connection.
func (b *Batch) Progress() { b.progressed.Store(true) }

// Entries returns the operations. Until the first call, more can join.
func (b *Batch) Entries() []Entry {
	if !b.sealed {
		b.sealed = true
		b.batcher.mu.Lock()
		b.lane.close(b)
		b.batcher.mu.Unlock()
	}
	return b.entries
}

// Fail says that none of the operations took effect.
func (b *Batch) Fail(err error) { FailAll(b.Entries(), err) }

// Lose says that the store's reply is lost, so that any of them may have.
func (b *Batch) Lose(err error) {
	for i := range b.Entries() {
		b.entries[i].Lose(err)
	}
}

// add puts a call in the batch. Its callers are concurrent, so any order is right.
func (b *Batch) add(call *Call) {
	key := call.Key
	call.batch = b
	if b.batcher.driver.Gathers {
		b.callers.Add(1)
	}
	earlier := b.lastWith(key)
	for i, depth := earlier, 0; i >= 0 && depth < mergeDepth && !call.grouped && !b.entries[i].grouped; i, depth = b.entries[i].earlier, depth+1 {
		if op := &b.entries[i].Op; op.Like(&call.Op) && op.Cost <= mostMergedCost {
			op.At, op.Repeats = max(op.At, call.Op.At), op.Repeats+1+call.Op.Repeats
			call.entry, call.repeats = i, op.Repeats
			return
		}
	}
	if earlier >= 0 {
		b.entries[earlier].Recurs = true
	}
	switch len(b.entries) {
	case 0:
		b.firstKey, b.entries = key, b.single[:0]
	case 1:
		b.entries = append(make([]Entry, 0, max(b.lane.lastSize*5/4, 2)), b.entries...)
		b.lane.forgetKeys()
		b.lane.latest[b.firstKey] = 0
		fallthrough
	default:
		b.lane.latest[key] = len(b.entries)
	}
	call.entry, call.repeats = len(b.entries), call.Op.Repeats
	b.batcher.entries++
	b.entries = append(b.entries, Entry{Key: key, Op: call.Op, Joined: call.joined, grouped: call.grouped, order: b.batcher.entries, earlier: earlier})
}

// lastWith returns the index of the last entry for key, or -1.
func (b *Batch) lastWith(key string) int {
	last := len(b.entries) - 1
	if last < 0 || b.entries[last].Key == key {
		return last
	}
	if i, found := b.lane.latest[key]; found && last > 0 {
		return i
	}
	return -1
}

// fault returns an entry whose error casts doubt on the store, if there is one.
func (b *Batch) fault() *Entry {
	for i := range b.entries {
		if err := b.entries[i].err; Faults(err) && !errors.Is(err, ErrLocked) {
			return &b.entries[i]
		}
	}
	return nil
}
