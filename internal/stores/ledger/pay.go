package ledger

import (
	"slices"
	"sync"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/stores/batch"
)

const (
	// Between rounds of payments. A round that pays nothing, as in an outage,
	// rests for several times as long as it took.
	shortestPause = 200 * time.Millisecond
	longestPause  = time.Second

	payers = 4
)

// payment is the paying of some debts, which requests for their keys wait for.
type payment struct {
	done     chan struct{}
	failures map[uint64]batch.Answer // by Step.Local
}

// Owing returns how many keys have debts.
func (l *Ledger) Owing() int64 { return l.keys.Load() }

func (l *Ledger) payLater(pause time.Duration) {
	if l.scheduled.Load() || l.scheduled.Swap(true) {
		return
	}
	clock.WhileUsed(l, pause, func(l *Ledger) {
		scanning := l.PayAll()
		l.scheduled.Store(false)
		if l.Owing() > 0 {
			l.payLater(min(max(10*scanning, shortestPause), longestPause))
		}
	})
}

// PayAll pays what can be paid, a little at a time so that requests get their turn.
// It returns how long it took to look through the debts.
func (l *Ledger) PayAll() (scanning time.Duration) {
	size := l.backend.Bulk()
	chunks := make(chan []*debt)
	var wg sync.WaitGroup
	for range payers {
		wg.Go(func() {
			for chunk := range chunks {
				l.pay(chunk)
			}
		})
	}
	var due []*debt
	for i := range l.stripes {
		start := time.Now()
		for _, d := range l.openDebts(&l.stripes[i]) {
			if l.backend.Down(d.hash) == nil {
				due = append(due, d)
			}
		}
		scanning += time.Since(start)
		for ; len(due) >= size; due = due[size:] {
			chunks <- due[:size]
		}
	}
	chunks <- due
	close(chunks)
	wg.Wait()
	return scanning
}

func (l *Ledger) now() int64 { return clock.Now() + l.Skew() }

// openDebts drops the debts of a stripe that no longer matter, and returns the rest.
func (l *Ledger) openDebts(s *stripe) (open []*debt) {
	now := l.now()
	s.Lock()
	defer s.Unlock()
	for _, d := range s.debts {
		l.file(s, d, now)
		if d.owesSomething() {
			open = append(open, d)
		}
	}
	return open
}

// payFirst lets the store hear of a key's debt before it judges the key. If that
// fails, the step has not been sent.
func (l *Ledger) payFirst(step *Step) batch.Answer {
	s := l.stripeOf(step.Local)
	for {
		s.Lock()
		d := s.debts[step.Local]
		var p *payment
		if d != nil {
			p = d.paying
		}
		s.Unlock()
		if d == nil {
			return batch.Answer{}
		}
		if err := l.backend.Down(step.Hash); err != nil {
			return batch.Answer{Err: err, Reported: true}
		}
		mine := p == nil
		if mine {
			p = l.pay([]*debt{d})
		}
		<-p.done
		if failure, failed := p.failures[step.Local]; failed {
			return batch.Answer{Err: failure.Err, Reported: failure.Reported || !mine}
		}
	}
}

// pay sends those of debts that nobody else has begun on.
func (l *Ledger) pay(debts []*debt) *payment {
	p := &payment{done: make(chan struct{}), failures: map[uint64]batch.Answer{}}
	defer close(p.done)
	var steps []*Step
	now := clock.Now()
	for _, d := range debts {
		s := l.stripeOf(d.local)
		s.Lock()
		if s.debts[d.local] == d && d.paying == nil {
			steps = append(steps, d.step(now))
			d.changes, d.penalty, d.paying = nil, nil, p
		}
		s.Unlock()
	}
	if len(steps) > 0 {
		l.backend.ApplyAll(steps)
	}
	for _, step := range steps {
		l.Remember(step)
		if step.Passed() {
			l.paid(step)
		}
		if batch.Faults(step.Err) {
			p.failures[step.Local] = step.Answer
		}
		l.afterPaying(step)
	}
	return p
}

// afterPaying ends the payment of one debt. One that the store will never take is dropped.
func (l *Ledger) afterPaying(step *Step) {
	s := l.stripeOf(step.Local)
	s.Lock()
	defer s.Unlock()
	d := s.debts[step.Local]
	d.paying = nil
	if batch.Faults(step.Err) {
		d.oweAgain(step)
	}
	l.file(s, d, l.now())
}

// oweAgain puts back what a failed payment did not send. A penalty is safe to send twice.
func (d *debt) oweAgain(failed *Step) {
	penalty := d.owedPenalty()
	penalty.Lengthen(failed.Op.Penalty)
	d.setPenalty(penalty)
	if failed.Sent {
		return
	}
	changes := slices.Concat(failed.Op.Changes, d.changes)
	d.changes = nil
	for _, change := range changes {
		d.add(change)
	}
}
