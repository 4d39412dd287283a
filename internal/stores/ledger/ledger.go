// Package ledger lets a limiter go on when its store fails, and puts the store
// right afterwards.
//
// For each key it keeps a view: the store's last count, plus what this instance
// has admitted or refunded since without the store. Requests that the store
// cannot answer are judged by the view. The difference is also kept apart, as a
// debt, which is paid in the background or before the key's next request.
//
// There are at most as many debts as the view has keys, at about 130 bytes each.
package ledger

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage"
)

const stripes = 64

// Store is where the true counts are.
type Store interface {
	Apply(ctx context.Context, call *Call) batch.Answer
	// ApplyAll fills in an answer for each call.
	ApplyAll(ctx context.Context, calls []Call, answers []batch.Answer)
	// Down returns an error if a call for the key would not be sent.
	Down(key keyhash.Hash) error
	// Bulk returns how many calls to make at a time, and the most that one may charge.
	Bulk() (calls int, cost int64)
}

// Call is an operation on a key.
type Call struct {
	Hash keyhash.Hash
	Key  string // the stored key, if it is at hand
	Op   storage.Op
}

// Stored returns the key in the store.
func (c *Call) Stored(prefix string) string {
	if c.Key != "" {
		return c.Key
	}
	return c.Hash.Stored(prefix)
}

// Hit is a Call and what came of it.
type Hit struct {
	Call
	Slot   uint64 // the key's hash in the view
	Result storage.Result
	debt   *debt // that holds its cost, if it was admitted without the store
}

// SetKey makes h a new Hit on the key of earlier. It still needs an Op.
func (h *Hit) SetKey(earlier *Hit) {
	h.Hash, h.Key, h.Slot = earlier.Hash, earlier.Key, earlier.Slot
	h.Result, h.debt = storage.Result{}, nil
}

// SetRefund makes h give cost of earlier back.
func (h *Hit) SetRefund(earlier *Hit, cost, now int64) {
	h.SetKey(earlier)
	h.Op, h.debt = earlier.Op, earlier.debt
	h.Op.Kind, h.Op.Cost, h.Op.Charged, h.Op.Now = storage.Refund, cost, earlier.Result.State.End, now
}

// Ledger is one limiter's views and debts.
type Ledger struct {
	store   Store
	view    *table.Table
	maxKeys int64

	keys      atomic.Int64 // that have debts
	scheduled atomic.Bool  // the next round of payments
	stripes   [stripes]stripe
}

// stripe guards the views and the debts of some keys.
type stripe struct {
	sync.Mutex
	debts map[uint64]*debt // the first of each key's list, by slot

	// Answers can arrive out of order. These show whether a key had another
	// answer while a call was out.
	answers  atomic.Uint64
	lastSlot uint64
}

// New returns a Ledger that keeps its views in view, a table of maxKeys keys.
func New(store Store, view *table.Table, maxKeys int) *Ledger {
	return &Ledger{store: store, view: view, maxKeys: int64(maxKeys)}
}

func (l *Ledger) stripeOf(slot uint64) *stripe { return &l.stripes[slot>>16%stripes] }

// MoveTo makes h hold what its renewal does.
func (h *Hit) MoveTo(renewal *Hit) { h.Result.State, h.debt = renewal.Result.State, renewal.debt }

// Ask puts h to the store, after any debt of its key. If the store answers, h
// has the Result.
func (l *Ledger) Ask(ctx context.Context, h *Hit) batch.Answer {
	if failure := l.payFirst(ctx, h); failure.Err != nil {
		return failure
	}
	seen := l.stripeOf(h.Slot).answers.Load()
	answer := l.store.Apply(ctx, &h.Call)
	l.record(h, &answer, seen)
	return answer
}

// Round is several hits that go to the store together.
type Round struct {
	Hits    []*Hit
	Answers []batch.Answer // one for each, after AskAll
	calls   []Call
	seen    []uint64
}

var rounds = sync.Pool{New: func() any { return new(Round) }}

// NewRound returns a Round without hits. Give it back with Free.
func NewRound() *Round { return rounds.Get().(*Round) }

// Free ends the use of r.
func (r *Round) Free() {
	clear(r.Hits)
	r.Hits, r.Answers, r.calls, r.seen = r.Hits[:0], r.Answers[:0], r.calls[:0], r.seen[:0]
	rounds.Put(r)
}

// AskAll is Ask for the hits of r, in one round trip.
func (l *Ledger) AskAll(ctx context.Context, r *Round) {
	for _, h := range r.Hits {
		if failure := l.payFirst(ctx, h); failure.Err != nil {
			r.Answers = slices.Repeat([]batch.Answer{failure}, len(r.Hits))
			return
		}
		r.Answers = append(r.Answers, batch.Answer{})
		r.calls = append(r.calls, h.Call)
		r.seen = append(r.seen, l.stripeOf(h.Slot).answers.Load())
	}
	l.store.ApplyAll(ctx, r.calls, r.Answers)
	for i, h := range r.Hits {
		l.record(h, &r.Answers[i], r.seen[i])
	}
}

func (l *Ledger) record(h *Hit, answer *batch.Answer, seen uint64) {
	s := l.stripeOf(h.Slot)
	h.debt = nil
	switch {
	case answer.Err == nil && answer.Repeated:
		h.Result = answer.Result
	case answer.Err == nil:
		h.Result = answer.Result
		s.Lock()
		s.bookLate(h.Slot)
		l.remember(s, h.Slot, &h.Op, &h.Result, seen)
		s.lastSlot = h.Slot
		s.answers.Add(1)
		s.Unlock()
	case (answer.Lost || answer.Late != nil) && effect(&h.Op) != 0:
		s.Lock()
		d := l.debtFor(s, h, &h.Op)
		l.expect(s, d, &h.Op)
		s.Unlock()
		l.follow(d, h.Op, *answer, seen)
	}
}

// Left returns what the view has left for the key of h.
func (l *Ledger) Left(h *Hit) int64 { return left(l.view.Load(h.Slot, &h.Op), h.Op) }

// remember makes the store's answer the key's view. An answer that overlapped
// another may be the older of the two, so then the higher count stands.
func (l *Ledger) remember(s *stripe, slot uint64, op *storage.Op, res *storage.Result, seen uint64) {
	state := res.State
	for d := s.debts[slot]; d != nil; d = d.next {
		state, _ = storage.Apply(state, d.payment(d.amount, op.Now))
	}
	if s.lastSlot == slot && s.answers.Load() != seen && op.Kind != storage.Reset {
		known := l.view.Load(slot, op)
		if op.Kind == storage.Refund {
			known, _ = storage.Apply(known, *op)
		}
		if left(known, *op) < left(state, *op) {
			state = known
		}
	}
	l.view.Store(slot, op, state, table.Protected(op, res))
}

func left(state storage.State, op storage.Op) int64 {
	op.Kind = storage.Peek
	_, res := storage.Apply(state, op)
	return res.Remaining
}

// Owed reports whether h took effect without the store, so that its refund belongs here too.
func (h *Hit) Owed() bool { return h.debt != nil }

// Settled says that the store has h, although the ledger was not asked.
func (h *Hit) Settled() { h.debt = nil }

// Judge applies h to the view, and owes the store the change. With regardless, a
// Take is charged even past the limit.
func (l *Ledger) Judge(h *Hit, regardless bool) {
	s := l.stripeOf(h.Slot)
	s.Lock()
	defer s.Unlock()
	op := h.Op
	if op.Kind == storage.Renew {
		op.Kind = storage.Refund
		l.judge(s, h, op)
		op.Kind, regardless = storage.Take, true
	}
	if op.Kind == storage.Take && regardless {
		op.Kind, op.Charged = storage.Charge, op.Now+storage.MaxBucket
		if op.Burst == 0 {
			op.Charged = l.view.Load(h.Slot, &op).End
		}
	}
	l.judge(s, h, op)
}

func (l *Ledger) judge(s *stripe, h *Hit, op storage.Op) {
	d := h.debt
	if op.Kind != storage.Refund {
		d = nil
	} else if d != nil {
		op.Charged = d.end
		op.Cost = d.deductForgiven(op.Cost)
	}
	_ = l.view.Count(h.Slot, &op, &h.Result) // a private table cannot fail

	h.debt = nil
	switch amount := effect(&op); {
	case op.Kind == storage.Reset:
		l.forgive(s, h.Slot)
	case op.Kind == storage.Block:
		d = newDebt(h, &op, h.Result.State.BlockedUntil())
		d.block = new(storage.Op)
		*d.block = op
		l.file(s, d, op.Now)
	case amount != 0 && (op.Kind != storage.Take || h.Result.Allowed):
		if d == nil {
			d = l.debtFor(s, h, &op)
		}
		d.amount += amount
		h.debt = d
		l.file(s, d, op.Now)
	}
}

// effect is what op adds to the count, if it is carried out.
func effect(op *storage.Op) int64 {
	switch op.Kind {
	case storage.Take, storage.Charge:
		return op.Cost
	case storage.Refund:
		return -op.Cost
	}
	return 0
}
