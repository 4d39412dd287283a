package ledger

import (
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

	paying *payment
	next   *debt // of the same key
	filed  bool
}

// payment returns the operation that adds amount to the store's count.
func (d *debt) payment(amount, now int64) storage.Op {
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

// debtFor returns the debt for the window of h, which may be new and not filed.
func (l *Ledger) debtFor(s *stripe, h *Hit) *debt {
	end := h.Op.Charged
	if h.Op.Kind == storage.Take {
		end = l.view.Load(h.Slot, &h.Op).End
	}
	for d := s.debts[h.Slot]; d != nil; d = d.next {
		if d.end == end && d.forgiven == 0 {
			return d
		}
	}
	limit := h.Op
	limit.Kind, limit.Cost, limit.Now, limit.Charged = 0, 0, 0, 0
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

func (d *debt) closed(now int64) bool { return d.amount == 0 && d.open == nil || d.expired(now) }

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
			if least == nil || d.amount < least.amount {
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
	d.amount = min(d.amount, 0)
}

// forgive follows a reset that did not reach the store.
func (l *Ledger) forgive(s *stripe, slot uint64) {
	l.prune(s, slot, func(d *debt) bool {
		d.writeOff()
		return d.amount == 0 && d.open == nil
	})
}
