package ledger

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/timer"
	"github.com/limiter/limiter/storage"
)

const (
	// Between rounds of payments. A round that pays nothing, as in an outage,
	// rests for several times as long as it took.
	shortestPause = 200 * time.Millisecond
	longestPause  = time.Second

	payers = 4
	// mostParts bounds one round's calls for a debt, where each can charge little.
	mostParts = 64
)

func (l *Ledger) payLater(pause time.Duration) {
	if !l.scheduled.Load() && !l.scheduled.Swap(true) {
		timer.WhileUsed(l, pause, (*Ledger).payAll)
	}
}

// payAll pays what can be paid, a little at a time so that requests get their turn.
func (l *Ledger) payAll() {
	size, _ := l.store.Bulk()
	chunks := make(chan []*debt)
	var wg sync.WaitGroup
	for range payers {
		wg.Go(func() {
			for chunk := range chunks {
				l.pay(context.Background(), chunk)
			}
		})
	}
	var due []*debt
	var scanning time.Duration
	for i := range l.stripes {
		start := time.Now()
		found := l.due(&l.stripes[i], start.UnixMilli())
		due = append(due, slices.DeleteFunc(found, func(d *debt) bool { return l.store.Down(d.hash) != nil })...)
		scanning += time.Since(start)
		for ; len(due) >= size; due = due[size:] {
			chunks <- due[:size]
		}
	}
	chunks <- due
	close(chunks)
	wg.Wait()

	l.scheduled.Store(false)
	if l.keys.Load() > 0 {
		l.payLater(min(max(10*scanning, shortestPause), longestPause))
	}
}

// due drops a stripe's expired debts, and returns those that can be paid.
func (l *Ledger) due(s *stripe, now int64) (due []*debt) {
	s.Lock()
	defer s.Unlock()
	for slot, first := range s.debts {
		closed := false
		for d := first; d != nil; d = d.next {
			if d.closed(now) {
				closed = true
			} else if d.payable() {
				due = append(due, d)
			}
		}
		if closed {
			l.prune(s, slot, func(d *debt) bool { return d.closed(now) })
		}
	}
	return due
}

func (d *debt) payable() bool {
	return d.paying == nil && (d.inDoubt() || d.certain() != 0 || d.block != nil)
}

// payFirst lets the store hear of a key's debts before it judges the key.
func (l *Ledger) payFirst(ctx context.Context, h *Hit) (failure batch.Answer) {
	for l.keys.Load() > 0 {
		if err := l.store.Down(h.Hash); err != nil {
			return batch.Answer{Err: err, Repeated: true}
		}
		due, paying := l.debtsOf(h.Slot)
		if paying == nil {
			failure, overtaken := l.pay(ctx, due)
			if !overtaken || failure.Err != nil {
				return failure
			}
			continue
		}
		select {
		case <-paying.done:
			if paying.err != nil {
				return batch.Answer{Err: paying.err, Repeated: true}
			}
		case <-ctx.Done():
			return batch.Answer{Err: ctx.Err(), Repeated: true}
		}
	}
	return failure
}

func (l *Ledger) debtsOf(slot uint64) (due []*debt, paying *payment) {
	s := l.stripeOf(slot)
	s.Lock()
	defer s.Unlock()
	for d := s.debts[slot]; d != nil; d = d.next {
		if d.paying != nil {
			return nil, d.paying
		}
		if d.payable() {
			due = append(due, d)
		}
	}
	return due, nil
}

// payment is the paying of some debts, which requests for their keys wait for.
type payment struct {
	done chan struct{}
	err  error
}

// pay settles debts. overtaken says that another goroutine had begun on one.
func (l *Ledger) pay(ctx context.Context, debts []*debt) (failure batch.Answer, overtaken bool) {
	if len(debts) == 0 {
		return failure, false
	}
	p := &payment{done: make(chan struct{})}
	var mine, doubtful []*debt
	l.each(debts, func(_ *stripe, d *debt) {
		if d.paying != nil {
			overtaken = true
			return
		}
		d.paying = p
		mine = append(mine, d)
		if d.inDoubt() {
			doubtful = append(doubtful, d)
		}
	})
	failure = l.investigate(ctx, doubtful)
	if failure.Err == nil {
		failure = l.transfer(ctx, mine)
	}
	l.each(mine, func(_ *stripe, d *debt) { d.paying = nil })
	if ctx.Err() == nil {
		p.err = failure.Err
	}
	close(p.done)
	return failure, overtaken
}

// each calls f for each of debts, with its stripe locked.
func (l *Ledger) each(debts []*debt, f func(*stripe, *debt)) {
	for _, d := range debts {
		s := l.stripeOf(d.slot)
		s.Lock()
		f(s, d)
		s.Unlock()
	}
}

func (l *Ledger) applyAll(ctx context.Context, calls []Call) []batch.Answer {
	answers := make([]batch.Answer, len(calls))
	l.store.ApplyAll(ctx, calls, answers)
	return answers
}

// investigate reads the counts of debts that have lost calls.
func (l *Ledger) investigate(ctx context.Context, debts []*debt) (failure batch.Answer) {
	if len(debts) == 0 {
		return failure
	}
	calls := make([]Call, len(debts))
	for i, d := range debts {
		calls[i] = Call{Hash: d.hash, Op: d.limit.Value()}
		calls[i].Op.Kind, calls[i].Op.Now = storage.Peek, time.Now().UnixMilli()
	}
	for i, answer := range l.applyAll(ctx, calls) {
		if batch.Faults(answer.Err) {
			failure = batch.Answer{Err: answer.Err, Repeated: answer.Repeated}
			continue
		}
		l.each(debts[i:i+1], func(s *stripe, d *debt) {
			switch {
			case !d.inDoubt():
			case answer.Err != nil || calls[i].Op.Burst > 0: // the count cannot tell, so never risk a second charge
				d.amount -= d.open.lost.charges
				d.open = nil
			default:
				d.resolve(answer.State)
			}
			l.file(s, d, calls[i].Op.Now)
		})
	}
	return failure
}

// transfer sends the store what is certain of each debt.
func (l *Ledger) transfer(ctx context.Context, debts []*debt) (failure batch.Answer) {
	type part struct {
		debt *debt
		seen uint64
	}
	parts := make([]part, 0, len(debts))
	calls := make([]Call, 0, len(debts))
	_, mostCost := l.store.Bulk()
	now := time.Now().UnixMilli()
	l.each(debts, func(s *stripe, d *debt) {
		if d.block != nil {
			parts = append(parts, part{debt: d})
			calls = append(calls, Call{Hash: d.hash, Op: d.payment(0, now)})
		}
		for n := 0; n < mostParts && d.certain() != 0 && !d.expired(now); n++ {
			op := d.payment(min(d.certain(), mostCost), now)
			l.expect(s, d, &op)
			parts = append(parts, part{d, s.answers.Load()})
			calls = append(calls, Call{Hash: d.hash, Op: op})
		}
	})
	for i, answer := range l.applyAll(ctx, calls) {
		if calls[i].Op.Kind != storage.Block {
			l.follow(parts[i].debt, calls[i].Op, answer, parts[i].seen)
		} else if !batch.Faults(answer.Err) { // otherwise it is sent again, which does no harm
			l.each([]*debt{parts[i].debt}, func(s *stripe, d *debt) {
				d.block = nil
				l.file(s, d, now)
			})
		}
		if batch.Faults(answer.Err) {
			failure = batch.Answer{Err: answer.Err, Repeated: answer.Repeated}
		}
	}
	return failure
}
