// Package ledger lets a limiter go on when its store fails, and puts the store
// right afterwards.
//
// For each key it keeps a view: the store's last record, plus what this instance
// has done since without an answer. Requests that the store cannot answer are
// judged by the view. What was never sent is also kept apart, as a debt, which is
// paid in the background or before the key's next request.
//
// There are at most as many debts as the view has keys, at about 220 bytes each.
package ledger

import (
	"bytes"
	"sync"
	"sync/atomic"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage"
)

const stripes = 64

// Step is one operation on a key, and what came of it. It can be used again.
type Step struct {
	batch.Call // its Key may be left empty
	Hash       keyhash.Hash
	// Local is the key's hash in this process.
	Local uint64
	// Plain is the key itself, if it is at hand.
	Plain []byte

	// Record is the key's, after the operation.
	Record storage.Record
	Result storage.Result
}

// Backend is where the true records are.
type Backend interface {
	// Apply gives each step its Answer, and unless that is an error its Record and Result.
	Apply(*Step)
	ApplyAll([]*Step)
	// Down returns an error if a step for the key would not be sent.
	Down(keyhash.Hash) error
	// Bulk returns how many steps to apply at a time, in the background.
	Bulk() int
}

// Passed reports whether the store has passed a threshold, and this step is the one to tell of it.
func (s *Step) Passed() bool {
	merged := s.Answered && s.Order == 0 // a later step has the same news
	return s.Result.Passed && s.Err == nil && !merged
}

// Ledger is one limiter's views and debts.
type Ledger struct {
	backend Backend
	view    *table.Table
	maxKeys int64
	paid    func(*Step)

	skew      atomic.Int64 // of the store's clock, on which the views are
	keys      atomic.Int64 // that have debts
	scheduled atomic.Bool  // the next round of payments
	limits    limitCopies
	stripes   [stripes]stripe
}

// stripe guards the views and the debts of some keys.
type stripe struct {
	sync.Mutex
	debts map[uint64]*debt // by Step.Local

	// The last answer, so that a busy key's view does not go back to an older one.
	lastKey, lastOrder uint64
}

// New returns a Ledger that keeps its views in view, a table of maxKeys keys.
// paid is told of each payment that passes a threshold.
func New(backend Backend, view *table.Table, maxKeys int, paid func(*Step)) *Ledger {
	return &Ledger{backend: backend, view: view, maxKeys: int64(maxKeys), paid: paid}
}

// Skew returns how far the store's clock is ahead of ours.
func (l *Ledger) Skew() int64 { return l.skew.Load() }

func (l *Ledger) stripeOf(local uint64) *stripe { return &l.stripes[local>>16%stripes] }

// Ask puts a step to the store, after any debt of its key.
func (l *Ledger) Ask(step *Step) {
	if l.Ready(step) {
		l.backend.Apply(step)
		l.Remember(step)
	}
}

// Ready pays any debt of a step's key. If that fails, so has the step.
func (l *Ledger) Ready(step *Step) bool {
	if l.keys.Load() == 0 {
		return true
	}
	step.Answer = l.payFirst(step)
	return step.Err == nil
}

// Remember makes the store's answer the key's view.
func (l *Ledger) Remember(step *Step) {
	if step.Order == 0 {
		return
	}
	if l.Skew() != step.Skew {
		l.skew.Store(step.Skew)
	}
	s := l.stripeOf(step.Local)
	s.Lock()
	defer s.Unlock()
	if s.lastKey == step.Local && step.Order < s.lastOrder {
		return
	}
	s.lastKey, s.lastOrder = step.Local, step.Order
	l.view.Store(step.Local, &step.Op, &step.Record, &step.Result)
	if d := s.debts[step.Local]; d != nil {
		payment := d.op(step.Op.At)
		_ = l.view.Apply(step.Local, &payment, new(storage.Record), new(storage.Result)) // a private table cannot fail
	}
}

// Judge applies to the view a step that the store has not answered. Unless it was
// sent, the store is owed the change. A block or a lockout is owed even so, since
// it is safe to send twice.
func (l *Ledger) Judge(step *Step) {
	op := step.Op
	op.Shift(l.Skew())
	s := l.stripeOf(step.Local)
	s.Lock()
	defer s.Unlock()
	_ = l.view.Apply(step.Local, &storage.Op{Kind: storage.Peek, At: op.At}, &step.Record, &step.Result)
	before := step.Record.Penalty
	_ = l.view.Apply(step.Local, &op, &step.Record, &step.Result)

	d := s.debts[step.Local]
	if d == nil {
		d = &debt{hash: step.Hash, local: step.Local}
	}
	if len(op.Thresholds) > 0 && d.notice == nil {
		d.notice = &notice{op.Thresholds, bytes.Clone(step.Plain)}
	}
	d.notePenalty(&op, before, step.Record.Penalty)
	switch {
	case op.Kind == storage.Reset:
		d.changes = nil
	case step.Sent:
	case op.Kind == storage.Take && step.Result.Allowed:
		for i := range step.Result.Usages {
			u := &step.Result.Usages[i]
			l.owe(d, storage.Change{Limit: u.Limit, Amount: u.Limit.CostOf(op.Cost)}, step)
		}
	default:
		for _, change := range op.Changes {
			l.owe(d, change, step)
		}
	}
	l.file(s, d, op.At)
}
