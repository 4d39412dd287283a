package batch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/stores/breaker"
)

// Batcher serves all the limiters of a process that count in one store.
type Batcher struct {
	driver    Driver
	breaker   *breaker.Breaker
	timeout   atomic.Int64
	probes    atomic.Int32
	probeTurn atomic.Uint32

	mu        sync.Mutex
	lanes     map[string]*lane
	running   map[*Batch]struct{} // in the store, and not timed out
	ticking   bool
	lastOrder uint64 // see Answer.Order
}

// New returns a Batcher. changed is called with the cause when the store goes
// down, and with nil when it is back.
func New(driver Driver, timeout time.Duration, changed func(error)) *Batcher {
	b := &Batcher{driver: driver, lanes: map[string]*lane{}, running: map[*Batch]struct{}{}}
	b.breaker = breaker.New(b.probe, changed)
	b.Allow(timeout)
	return b
}

// Allow lengthens the timeout. The store has as long as the most patient of its
// limiters gives it, and the others leave sooner.
func (b *Batcher) Allow(timeout time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timeout.Store(int64(max(timeout, b.Timeout())))
}

// Timeout is how long the store has to answer.
func (b *Batcher) Timeout() time.Duration { return time.Duration(b.timeout.Load()) }

// Bulk is how many calls to hand to DoAll at a time, in the background.
func (b *Batcher) Bulk() int {
	if b.driver.Grouping == ByServer {
		return 512
	}
	return 4 // each is a call of its own
}

// AnyDown reports whether the store, or one of its servers, is down.
func (b *Batcher) AnyDown() bool { return b.breaker.AnyDown() }

// Down returns an error if the server that holds a key is down. It asks for the
// key only if it must.
func (b *Batcher) Down(key func() string) error {
	if !b.breaker.AnyDown() || b.driver.Server == nil {
		return b.breaker.Down("")
	}
	return b.breaker.Down(b.serverOf(key()))
}

func (b *Batcher) serverOf(key string) string {
	if b.driver.Server == nil {
		return ""
	}
	return b.driver.Server(key)
}

// Joins reports whether Do can be given several calls.
func (b *Batcher) Joins() bool { return b.driver.Joins }

// Do makes one call, and waits for its answer or for timeout. Several calls are takes
// from different keys, which the store makes as [storage.Together] does.
func (b *Batcher) Do(timeout time.Duration, calls ...*Call) {
	first := calls[0]
	server := b.serverOf(first.Key)
	mayRunAlone := b.driver.RunAlone != nil && timeout >= b.Timeout()

	b.mu.Lock()
	l := b.laneOf(server, first.Key)
	alone := mayRunAlone && l.quiet && l.senders == 0
	b.join(l, timeout, calls...)
	alone = alone && first.batch != nil
	if alone {
		l.open = nil
		l.senders++
		first.batch.sealed = true
		b.begin(first.batch)
	} else {
		b.dispatch(l)
	}
	b.mu.Unlock()

	if alone {
		b.runAlone(first.batch)
	}
	b.await(timeout, calls...)
}

func (b *Batcher) runAlone(batch *Batch) {
	batch.run(b.driver.RunAlone)
	b.finish(batch)
	b.mu.Lock()
	defer b.mu.Unlock()
	batch.lane.senders--
	b.dispatch(batch.lane)
}

// DoAll is Do for each of several calls, which share a round trip where they can.
func (b *Batcher) DoAll(calls []*Call, timeout time.Duration) {
	var servers []string
	for _, call := range calls {
		servers = append(servers, b.serverOf(call.Key))
	}
	b.mu.Lock()
	for i, call := range calls {
		b.join(b.laneOf(servers[i], call.Key), timeout, call)
	}
	for _, call := range calls {
		if call.batch != nil {
			b.dispatch(call.batch.lane)
		}
	}
	b.mu.Unlock()
	b.await(timeout, calls...)
}

// join adds a call or a group to the lane's open batch, or else answers it with an error.
func (b *Batcher) join(l *lane, timeout time.Duration, calls ...*Call) {
	err := b.blocked(l)
	if l.overdue != nil && l.overdue.ctx.Err() != nil {
		l.overdue = nil
	}
	if err == nil && l.overdue != nil && timeout <= l.overdueBy {
		err = ErrTimeout
	}
	if err != nil {
		b.dropIfIdle(l)
		for _, call := range calls {
			call.Answer = Answer{Err: err, Reported: true}
		}
		return
	}
	if l.open == nil {
		l.open = b.newBatch(l)
	}
	l.open.add(calls...)
}

// await gives calls their answers. A caller with a shorter timeout than the
// Batcher's keeps its own time, and spares those like it the same wait.
func (b *Batcher) await(timeout time.Duration, calls ...*Call) {
	var impatient <-chan struct{}
	if timeout < b.Timeout() {
		ctx, cancel := clock.WithTimeout(context.Background(), timeout, ErrTimeout)
		defer cancel()
		impatient = ctx.Done()
	}
	for _, call := range calls {
		batch := call.batch
		if batch == nil {
			continue
		}
		if !batch.wait(impatient) {
			b.mu.Lock()
			batch.lane.overdue, batch.lane.overdueBy = batch, timeout
			b.mu.Unlock()
		}
		call.collect()
	}
}

// wait reports whether the batch ended before its caller ran out of patience.
func (b *Batch) wait(impatient <-chan struct{}) bool {
	if impatient == nil { // a select takes a tenth of a busy key's time
		<-b.ctx.Done()
		return true
	}
	select {
	case <-b.ctx.Done():
		return true
	case <-impatient:
		return false
	}
}
