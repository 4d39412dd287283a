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

// Batch is the operations of one call to the store.
type Batch struct {
	batcher *Batcher
	lane    *lane
	// ctx ends at the answer or the timeout.
	ctx context.Context
	end context.CancelFunc

	firstKey string
	entries  []Entry
	latest   map[string]int // the last entry for each key, but for the first entry: a lone call needs no map

	callers sync.WaitGroup // who have yet to take their answers, if the Driver gathers

	sealed     bool // belongs to the goroutine that runs the batch
	sending    atomic.Uint32
	progressed atomic.Bool
	finished   atomic.Bool
	reported   atomic.Bool

	// These are guarded by the Batcher's lock.
	begun     bool
	sentAt    time.Time
	age       time.Duration // in steps, see clock.Step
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
	return b.sending.Load() == sent && b.ctx.Err() == nil
}

// Context ends when the batch has timed out or been answered. It has no deadline.
func (b *Batch) Context() context.Context { return b.ctx }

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

// add puts a call in the batch, or several that are joined.
func (b *Batch) add(calls ...*Call) {
	joined := len(calls) > 1
	for i, call := range calls {
		call.batch = b
		if b.batcher.driver.Gathers {
			b.callers.Add(1)
		}
		earlier := b.lastWith(call.Key)
		if joined || !b.merge(call, earlier) {
			b.addEntry(call, Entry{Joined: i < len(calls)-1, inGroup: joined, earlier: earlier})
		}
	}
}

// merge makes call a repeat of an entry that is like it, from the i'th back.
// The callers of a batch are concurrent, so any order is right.
func (b *Batch) merge(call *Call, i int) bool {
	for range mergeDepth {
		if i < 0 || b.entries[i].inGroup {
			return false
		}
		if op := &b.entries[i].Op; op.Like(&call.Op) && op.Cost <= mostMergedCost {
			op.At = max(op.At, call.Op.At)
			op.Repeats += 1 + call.Op.Repeats
			call.entry, call.repeats = i, op.Repeats
			return true
		}
		i = b.entries[i].earlier
	}
	return false
}

func (b *Batch) addEntry(call *Call, e Entry) {
	if len(b.entries) == 0 {
		b.firstKey = call.Key
	}
	if e.earlier >= 0 {
		b.entries[e.earlier].Recurs = true
	}
	b.batcher.lastOrder++
	e.Key, e.Op, e.order = call.Key, call.Op, b.batcher.lastOrder
	call.entry, call.repeats = len(b.entries), call.Op.Repeats
	if len(b.entries) == 1 {
		b.latest = make(map[string]int, cap(b.entries))
	}
	if len(b.entries) > 0 {
		b.latest[e.Key] = len(b.entries)
	}
	b.entries = append(b.entries, e)
}

// lastWith returns the index of the last entry for key, or -1.
func (b *Batch) lastWith(key string) int {
	if i, found := b.latest[key]; found || key == b.firstKey && len(b.entries) > 0 {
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
