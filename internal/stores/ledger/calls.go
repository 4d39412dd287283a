package ledger

import (
	"slices"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/storage"
)

// openCalls is the calls for a debt whose effect on the store is not known.
// Each that proves to have run has paid its part.
type openCalls struct {
	out  sums        // still under way
	late []*lateCall // those of them whose callers have left
	lost sums        // their replies never came
	// base is the store's count without any of them, as far as we know.
	base int64
}

type sums struct{ charges, refunds int64 }

func (s *sums) add(op *storage.Op, sign int64) {
	if op.Kind == storage.Refund {
		s.refunds += sign * op.Cost
	} else {
		s.charges += sign * op.Cost
	}
}

// certain returns the part of the debt that is owed whatever the open calls did.
func (d *debt) certain() int64 {
	if d.open == nil {
		return d.amount
	}
	least := d.amount - d.open.out.charges - d.open.lost.charges
	most := d.amount + d.open.out.refunds + d.open.lost.refunds
	return max(least, 0) + min(most, 0)
}

// inDoubt reports whether only the store's count can say what the open calls did.
func (d *debt) inDoubt() bool { return d.open != nil && d.open.out == sums{} }

// expect notes that op is out.
func (l *Ledger) expect(s *stripe, d *debt, op *storage.Op) {
	if d.open == nil {
		d.open = &openCalls{base: l.view.Load(d.slot, op).Count}
		for owed := s.debts[d.slot]; owed != nil; owed = owed.next {
			if owed.end == d.end {
				d.open.base = max(d.open.base-owed.amount, 0)
			}
		}
	}
	d.open.out.add(op, 1)
	l.file(s, d, op.Now)
}

// lateCall is one whose caller has left.
type lateCall struct {
	ticket *batch.Ticket
	op     storage.Op
	booked bool
}

// follow books the answer to an expected op, now or when it comes.
func (l *Ledger) follow(d *debt, op storage.Op, answer batch.Answer, seen uint64) {
	s := l.stripeOf(d.slot)
	s.Lock()
	if answer.Late == nil {
		d.book(&op, &answer)
		s.bookLate(d.slot)
		l.learn(s, d, &op, &answer, seen)
		s.Unlock()
		return
	}
	call := &lateCall{ticket: answer.Late, op: op}
	d.open.late = append(d.open.late, call)
	s.Unlock()

	call.ticket.Then(func() {
		s.Lock()
		defer s.Unlock()
		if !call.booked {
			d.bookLate()
		}
		answer, _ := call.ticket.Answered()
		l.learn(s, d, &call.op, &answer, seen)
	})
}

// bookLate books all of a key's late calls that have been answered. The store's count
// includes them, so it must not become the view while any is still counted as a debt.
func (s *stripe) bookLate(slot uint64) {
	for d := s.debts[slot]; d != nil; d = d.next {
		d.bookLate()
	}
}

func (d *debt) bookLate() {
	open := d.open
	if open == nil {
		return
	}
	open.late = slices.DeleteFunc(open.late, func(call *lateCall) bool {
		answer, come := call.ticket.Answered()
		if come {
			d.book(&call.op, &answer)
			call.booked = true
		}
		return come
	})
}

func (d *debt) book(op *storage.Op, answer *batch.Answer) {
	d.open.out.add(op, -1)
	switch {
	case answer.Lost:
		d.open.lost.add(op, 1)
	case answer.Err != nil && !batch.Faults(answer.Err):
		d.amount = 0 // this key or this store will never take it
	case answer.Err == nil && (answer.Allowed || op.Kind != storage.Take):
		d.amount -= effect(op)
		d.open.base += effect(op)
		d.end = landing(op, &answer.Result)
	}
	if d.open.out == (sums{}) && d.open.lost == (sums{}) {
		d.open = nil
	}
}

// learn follows the booking of an answer.
func (l *Ledger) learn(s *stripe, d *debt, op *storage.Op, answer *batch.Answer, seen uint64) {
	l.file(s, d, op.Now)
	if answer.Err == nil {
		l.remember(s, d.slot, op, &answer.Result, seen)
	}
}

// landing returns the end of the store's window that op went to.
func landing(op *storage.Op, res *storage.Result) int64 {
	switch {
	case op.Kind == storage.Refund:
		return op.Charged
	case op.Kind == storage.Charge && op.Now >= op.Charged:
		return res.State.End - op.Window
	}
	return res.State.End
}

// resolve judges the lost calls by how far the store's count has moved. Other
// instances move it too, and then the doubt goes in the client's favour.
func (d *debt) resolve(found storage.State) {
	open := d.open
	if found.End != d.end {
		open.base = 0
	}
	ran := min(max(found.Count-open.base, -open.lost.refunds), open.lost.charges)
	if ran > 0 {
		d.end = found.End
	}
	d.amount -= ran
	d.open = nil
}
