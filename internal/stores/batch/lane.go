package batch

import (
	"context"
	"runtime"
	"time"
)

// stuckPerCall times Driver.Calls is how many timed-out calls a lane may leave
// behind. Clients such as go-redis do not give a call up when asked to.
const stuckPerCall = 4

// lane is the queue of operations that may share a batch. The Batcher's lock guards it.
type lane struct {
	name, server string
	pace

	open     *Batch // the batch that new operations join
	lastSize int    // of the last batch, as a guess at the next
	senders  int    // goroutines that are running a batch, or are about to
	stuck    int    // those of them whose batch has timed out
	starting bool   // a new sender has yet to take the open batch
	quiet    bool   // the last batch was one request, and was answered

	// A caller with a timeout of overdueBy gave up on the batch overdue.
	overdue   *Batch
	overdueBy time.Duration
}

func (l *lane) close(batch *Batch) {
	if l.open == batch {
		l.open = nil
	}
}

// waiting reports whether the lane has a batch that nobody has begun to run.
func (l *lane) waiting() bool { return l.open != nil && !l.open.begun }

func (b *Batcher) laneOf(server, key string) *lane {
	name := server
	switch b.driver.Grouping {
	case Singly:
		return &lane{server: server}
	case ByKey:
		name = key
	}
	l := b.lanes[name]
	if l == nil {
		l = &lane{name: name, server: server}
		b.lanes[name] = l
	}
	return l
}

func (b *Batcher) newBatch(l *lane) *Batch {
	ctx, end := context.WithCancel(context.Background())
	return &Batch{batcher: b, lane: l, ctx: ctx, end: end, entries: make([]Entry, 0, l.lastSize*5/4)}
}

// blocked returns why nothing can be sent on l, or nil.
func (b *Batcher) blocked(l *lane) error {
	if err := b.breaker.Down(l.server); err != nil {
		return err
	}
	if l.stuck >= stuckPerCall*b.driver.Calls || l.stuck > 0 && b.driver.Calls == 1 {
		return ErrTimeout
	}
	return nil
}

// dispatch starts a sender for the waiting batch if the pace allows. A batch
// that waits is not timed: it fails when the calls ahead of it do.
func (b *Batcher) dispatch(l *lane) {
	if !l.waiting() || b.turnAway(l) || l.starting {
		return
	}
	live := l.senders - l.stuck
	if live == 0 || live < b.driver.Calls && live < l.calls(b.driver.Calls, len(l.open.entries), time.Now()) {
		l.senders++
		l.starting = true
		go b.send(l, live > 0)
	}
}

// turnAway fails the waiting batch if it cannot be sent.
func (b *Batcher) turnAway(l *lane) bool {
	err := b.blocked(l)
	if err == nil {
		return false
	}
	batch := l.open
	l.open = nil
	b.dropIfIdle(l)
	batch.sealed = true
	batch.Fail(err)
	batch.reported.Store(true)
	batch.finished.Store(true)
	batch.end()
	return true
}

// send runs batches until none waits. It yields where requests are about to
// arrive, so that they share a batch: in a burst, and after it has woken callers.
func (b *Batcher) send(l *lane, burst bool) {
	if burst {
		runtime.Gosched()
	}
	for batch := b.next(l, true); batch != nil; batch = b.next(l, false) {
		batch.run(b.driver.Run)
		b.finish(batch)
		batch.callers.Wait()
		if b.driver.Grouping == ByServer {
			runtime.Gosched()
		}
	}
}

// next gives a sender the waiting batch, or else retires the sender.
func (b *Batcher) next(l *lane, first bool) *Batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	if first {
		l.starting = false
	}
	if l.waiting() && !l.starting && !b.turnAway(l) {
		b.begin(l.open)
		return l.open
	}
	l.senders--
	b.dropIfIdle(l)
	return nil
}

func (b *Batcher) dropIfIdle(l *lane) {
	if l.senders == 0 && l.open == nil && b.driver.Grouping == ByKey && b.lanes[l.name] == l {
		delete(b.lanes, l.name)
	}
}

// begin starts to time a batch. One timer serves all the batches, because to set
// a timer for each would cost a lone caller a good part of its round trip.
func (b *Batcher) begin(batch *Batch) {
	batch.begun, batch.sentAt = true, time.Now()
	batch.lane.lastSend = batch.sentAt
	b.running[batch] = struct{}{}
	if b.ticking {
		batch.Progress() // part of this step is over, so it does not count
	} else {
		b.tickLater()
	}
}

// finish hands out the answers of a batch that the driver has returned from.
func (b *Batcher) finish(batch *Batch) {
	entries := batch.Entries()
	fault := batch.fault()
	took := time.Since(batch.sentAt)
	l := batch.lane

	b.mu.Lock()
	if batch.expired {
		l.stuck--
	} else {
		delete(b.running, batch)
		b.judge(batch, fault)
	}
	l.answeredAfter(took)
	l.lastSize = len(entries)
	l.quiet = fault == nil && !batch.expired && len(entries) == len(Group(entries)) && entries[0].Op.Repeats == 0
	batch.finished.Store(true)
	b.mu.Unlock()

	batch.end()
}

// judge tells the breaker of a batch that failed before the timeout.
func (b *Batcher) judge(batch *Batch, fault *Entry) {
	switch {
	case fault == nil || batch.lane.name == probeLane:
	case batch.suspicion != nil:
		b.breaker.Confirm(batch.suspicion, fault.err)
	default:
		b.breaker.Suspect(batch.lane.server, fault.Key)
	}
}
