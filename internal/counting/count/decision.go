package count

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/storage"
)

// Source says where a count's figures come from.
type Source uint8

const (
	// FromStore is the backend, whichever that is.
	FromStore Source = iota
	// FromFallback is this process's view, because the store failed.
	FromFallback
	// FromNowhere means that the policy alone decided, and there are no figures.
	FromNowhere
)

// Part is one operation under one of a key's limits.
type Part struct {
	ledger.Hit
	Rule   *limits.Rule
	Source Source
	Fits   bool // this limit does not stand in the request's way

	later *Part // the refund or charge that followed; kept, so that it allocates once
}

// HasFigures reports whether Result holds a count.
func (p *Part) HasFigures() bool { return p.Source != FromNowhere }

// Size is the most that a key can use at once.
func (p *Part) Size() int64 { return p.Rule.Size() }

// ResetIn is the milliseconds until the window ends. For a refusal it is the true
// wait, which in a sliding window can end before or after the window does.
func (p *Part) ResetIn() int64 {
	if p.Fits {
		return p.Result.ResetIn
	}
	return p.Result.RetryIn
}

// Tighter reports whether p says more than other about a request: it refuses for
// longer, or it has less left.
func (p *Part) Tighter(other *Part) bool {
	switch {
	case p.HasFigures() != other.HasFigures():
		return p.HasFigures()
	case p.Fits != other.Fits:
		return !p.Fits
	case p.Fits && p.Result.Remaining != other.Result.Remaining:
		return p.Result.Remaining < other.Result.Remaining
	}
	return p.ResetIn() > other.ResetIn()
}

func (p *Part) holds() bool { return p.Fits && p.Op.Kind == storage.Take }

// Decision is one operation on a key under all of its limits, and what came of it.
type Decision struct {
	// Parts has one for each limit, in the order given.
	Parts []Part
	// Lead is the tightest of them.
	Lead *Part
	// Rules is space for the caller's rules, which must last as long as the Decision.
	Rules []limits.Rule

	Counter *Counter
	Kind    storage.Kind
	Now     int64
	Outcome core.Outcome
	progress

	parts      []Part // Parts, and after them the guard if that is not one of them
	order      []*Part
	scratch    []byte
	generation uint64 // of the refusal cache, before the store was asked

	cost, slots claim
	lease       *lease

	// A Decision that is lent goes back to the pool when both of its users are done.
	lent   bool
	loan   uint64
	ticket atomic.Uint64
	users  atomic.Int32
}

// progress is what starts afresh each time that a Decision is used.
type progress struct {
	Err     error         // why the store did not answer
	Took    time.Duration // in the store, if anyone observes
	Blocked bool

	wantsSlots, slotted, refunded bool
}

var decisions = sync.Pool{New: func() any { return new(Decision) }}

// NewDecision returns an unused Decision. Give it back with Free.
func NewDecision() *Decision { return decisions.Get().(*Decision) }

// Free ends the caller's use of d.
func (d *Decision) Free() {
	if d.lent && d.users.Add(-1) > 0 {
		return
	}
	d.lent = false
	decisions.Put(d)
}

// Lent reports whether someone else may still use d.
func (d *Decision) Lent() bool { return d.lent }

// Stopped reports whether the request is turned away.
func (d *Decision) Stopped() bool { return d.Outcome == core.Refused || d.Outcome == core.Unavailable }

func (d *Decision) guard() *Part {
	if len(d.parts) == len(d.Parts) {
		return nil
	}
	return &d.parts[len(d.Parts)]
}

func (d *Decision) findLead() {
	d.Lead = &d.Parts[0]
	if len(d.Parts) > 1 {
		d.findTighter()
	}
}

func (d *Decision) findTighter() {
	for i := 1; i < len(d.Parts); i++ {
		if d.Parts[i].Tighter(d.Lead) {
			d.Lead = &d.Parts[i]
		}
	}
}

// inOrder returns the parts in the order of taking: the guard, then the limit that
// recovers soonest. A request is then never refused for what another took from a
// longer limit on its way to being refused by a shorter one.
func (d *Decision) inOrder() []*Part {
	d.order = d.order[:0]
	if guard := d.guard(); guard != nil {
		d.order = append(d.order, guard)
	}
	first := len(d.order)
	for i := range d.Parts {
		d.order = append(d.order, &d.Parts[i])
		for k := len(d.order) - 1; k > first && d.order[k].Rule.Span() < d.order[k-1].Rule.Span(); k-- {
			d.order[k], d.order[k-1] = d.order[k-1], d.order[k]
		}
	}
	return d.order
}
