package batch

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/stores/breaker"
	"github.com/limiter/limiter/internal/timer"
	"github.com/limiter/limiter/storage"
)

// Batcher serves all the limiters of a process that count in one store.
type Batcher struct {
	driver    Driver
	breaker   *breaker.Breaker
	timeout   atomic.Int64
	probes    atomic.Int32
	probeTurn atomic.Uint32

	mu      sync.Mutex
	lanes   map[string]*lane
	running []*Batch // in the store, and not timed out
	ticking bool
}

// New returns a Batcher. changed is called with the cause when the store goes
// down, and with nil when it is back.
func New(driver Driver, timeout time.Duration, changed func(error)) *Batcher {
	b := &Batcher{driver: driver, lanes: map[string]*lane{}}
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

// Bulk is how many operations to hand to ApplyAll at a time, in the background.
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

// Apply sends one operation, and waits for timeout or until ctx ends.
func (b *Batcher) Apply(ctx context.Context, key string, op *storage.Op, timeout time.Duration) (answer Answer) {
	server := b.serverOf(key)
	mayRunAlone := b.driver.RunAlone != nil && ctx.Done() == nil && timeout >= b.Timeout()

	b.mu.Lock()
	l := b.laneOf(server, key)
	alone := mayRunAlone && l.quiet && l.senders == 0
	ticket := b.join(l, key, op, timeout)
	alone = alone && ticket.batch != nil
	if alone {
		l.open = nil
		l.senders++
		ticket.batch.sealed = true
		b.begin(ticket.batch)
	} else {
		b.dispatch(l)
	}
	b.mu.Unlock()

	if alone {
		b.runAlone(ticket.batch)
	} else if timeout < b.Timeout() {
		var answers [1]Answer
		b.await(ctx, []Ticket{ticket}, answers[:], timeout)
		return answers[0]
	}
	ticket.wait(ctx, &answer)
	return answer
}

func (b *Batcher) runAlone(batch *Batch) {
	batch.run(b.driver.RunAlone)
	b.finish(batch)
	b.mu.Lock()
	defer b.mu.Unlock()
	batch.lane.senders--
	b.dispatch(batch.lane)
}

// FewRequests is how many ApplyAll serves without an allocation: a key's limits, and its guard.
const FewRequests = 9

// ApplyAll is Apply for several operations, which share a call where they can.
// It fills in an answer for each.
func (b *Batcher) ApplyAll(ctx context.Context, requests []Request, answers []Answer, timeout time.Duration) {
	servers := make([]string, 0, FewRequests)
	for i := range requests {
		servers = append(servers, b.serverOf(requests[i].Key))
	}
	tickets := make([]Ticket, 0, FewRequests)
	b.mu.Lock()
	for i := range requests {
		r := &requests[i]
		tickets = append(tickets, b.join(b.laneOf(servers[i], r.Key), r.Key, &r.Op, timeout))
	}
	for _, t := range tickets {
		if t.batch != nil {
			b.dispatch(t.batch.lane)
		}
	}
	b.mu.Unlock()

	b.await(ctx, tickets, answers, timeout)
}

// join adds an operation to the lane's open batch.
func (b *Batcher) join(l *lane, key string, op *storage.Op, timeout time.Duration) Ticket {
	err := b.blocked(l)
	if l.overdue != nil && l.overdue.done.Err() != nil {
		l.overdue = nil
	}
	if err == nil && l.overdue != nil && timeout <= l.overdueBy {
		err = ErrTimeout
	}
	if err != nil {
		b.dropIfIdle(l)
		return Ticket{err: err}
	}
	if l.open == nil {
		l.open = b.newBatch(l)
	}
	return l.open.add(key, op)
}

// await waits for answers. A caller with a shorter timeout than the Batcher's
// keeps its own time, and spares those like it the same wait.
func (b *Batcher) await(ctx context.Context, tickets []Ticket, answers []Answer, timeout time.Duration) {
	if timeout < b.Timeout() {
		var cancel context.CancelFunc
		ctx, cancel = timer.WithTimeout(ctx, timeout, ErrTimeout)
		defer cancel()
	}
	for i, t := range tickets {
		t.wait(ctx, &answers[i])
		if answers[i].Late != nil && errors.Is(context.Cause(ctx), ErrTimeout) {
			answers[i].Repeated = t.batch.reported.Swap(true)
			b.mu.Lock()
			t.batch.lane.overdue, t.batch.lane.overdueBy = t.batch, timeout
			b.mu.Unlock()
		}
	}
}
