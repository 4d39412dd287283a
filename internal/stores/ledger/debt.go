package ledger

import (
	"time"
	"unique"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

// evictionCandidates is how many keys a full ledger compares, to drop the least.
const evictionCandidates = 8

// debt is what the store's count lacks, for one key and window. Its stripe's
// lock guards it. A request that it holds may outlive its place in the ledger,
// and a refund then files it again.
type debt struct {
	hash  keyhash.Hash
	slot  uint64
	limit unique.Handle[storage.Op] // the fields that describe the limit

	end      int64 // of the window: the store's own, once it has taken a part
	amount   int64 // below 0 if the store has charged too much
	forgiven int64 // by a reset, so that there is nothing to refund
	open     *openCalls
	block    *storage.Op // in place of an amount

	paying *payment
	next   *debt // of the same key
	filed  bool
}

// payment returns the operation that adds amount to the store's count.
func (d *debt) payment(amount, now int64) storage.Op {
	if d.block != nil {
		block := *d.block
		block.Now = now
		return block
	}
	op := d.limit.Value()
	op.Kind, op.Cost, op.Charged, op.Now = storage.Charge, amount, d.end, now
	if amount < 0 {
		op.Kind, op.Cost = storage.Refund, -amount
	}
	return op
}

func (d *debt) expired(now int64) bool {
	return now >= storage.State{End: d.end}.Expires(d.limit.Value())
}

// deductForgiven returns how much of a refund is still charged.
func (d *debt) deductForgiven(refund int64) int64 {
	forgiven := min(refund, d.forgiven)
	d.forgiven -= forgiven
	return refund - forgiven
}

// debtFor returns the debt for the window of op, which may be new and not filed.
// A bucket has one debt, which matters until the view is full again.
func (l *Ledger) debtFor(s *stripe, h *Hit, op *storage.Op) *debt {
	end := op.Charged
	if op.Kind != storage.Refund {
		end = l.view.Load(h.Slot, op).End
	}
	for d := s.debts[h.Slot]; d != nil; d = d.next {
		if d.forgiven == 0 && d.block == nil && (d.end == end || op.Burst > 0) {
			d.end = max(d.end, end)
			return d
		}
	}
	return newDebt(h, op, end)
}

func newDebt(h *Hit, op *storage.Op, end int64) *debt {
	limit := *op
	limit.Kind, limit.Cost, limit.Now, limit.Charged, limit.Ends = 0, 0, 0, 0, 0
	return &debt{hash: h.Hash, slot: h.Slot, limit: unique.Make(limit), end: end}
}

// file keeps d in the ledger for as long as something is owed or unknown.
func (l *Ledger) file(s *stripe, d *debt, now int64) {
	if !d.filed {
		first := s.debts[d.slot]
		if first == nil {
			l.makeRoom(s)
		}
		d.filed, d.next = true, first
		s.debts[d.slot] = d
	}
	l.prune(s, d.slot, func(d *debt) bool { return d.closed(now) })
	l.payLater(shortestPause)
}

// closed reports whether d is of no more use. A call that is out can still land in a later window.
func (d *debt) closed(now int64) bool {
	if d.open != nil {
		return d.expired(now - time.Minute.Milliseconds())
	}
	return d.amount == 0 && d.block == nil || d.expired(now)
}

// prune drops some of a key's debts.
func (l *Ledger) prune(s *stripe, slot uint64, drop func(*debt) bool) {
	old := s.debts[slot]
	first := old
	for link := &first; *link != nil; {
		if d := *link; drop(d) {
			*link = d.next
			d.filed, d.next = false, nil
		} else {
			link = &d.next
		}
	}
	switch {
	case first == old:
	case first != nil:
		s.debts[slot] = first
	default:
		l.keys.Add(-1)
		delete(s.debts, slot)
		if len(s.debts) == 0 {
			s.debts = nil // a map never shrinks
		}
	}
}

// makeRoom prepares s for one more key.
func (l *Ledger) makeRoom(s *stripe) {
	if l.keys.Add(1) > l.maxKeys && len(s.debts) > 0 {
		var least *debt
		seen := 0
		for _, d := range s.debts { // in random order
			if least == nil || d.block == nil && d.amount < least.amount || least.block != nil {
				least = d
			}
			seen++
			if seen == evictionCandidates {
				break
			}
		}
		l.prune(s, least.slot, func(d *debt) bool { d.writeOff(); return true })
	}
	if s.debts == nil {
		s.debts = map[uint64]*debt{}
	}
}

// writeOff gives up what has not been charged.
func (d *debt) writeOff() {
	d.forgiven += max(d.amount, 0)
	d.amount, d.block = min(d.amount, 0), nil
}

// forgive follows a reset that did not reach the store.
func (l *Ledger) forgive(s *stripe, slot uint64) {
	l.prune(s, slot, func(d *debt) bool {
		d.writeOff()
		return d.amount == 0 && d.open == nil
	})
}
