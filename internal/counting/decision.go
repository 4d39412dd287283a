package counting

import (
	"cmp"
	"math"
	"sync"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/storage"
)

// Decision is a step on a key, and the limiter's answer. One goroutine uses it at a time.
type Decision struct {
	ledger.Step
	Limiter *Limiter
	// At is when it was asked, in Unix microseconds.
	At int64
	// Lead is the tightest of the Result's Usages.
	Lead *storage.Usage
	// Limits is space for the caller's.
	Limits []storage.Limit
	progress

	changes   []storage.Change
	spareHold *Hold // kept, so that requests allocate none
	abandoned bool  // its caller has left, and another goroutine has it
}

// progress is what starts afresh each time that a Decision is used.
type progress struct {
	Outcome core.Outcome
	// Together says that it is one of several, and Vetoed that it fitted and another did not.
	// A vetoed Decision has taken nothing, and has no answer.
	Together, Vetoed bool

	purse     *purse        // that admitted it, if one did
	storeTime time.Duration // 0 unless anyone observes

	blind    bool // the policy alone decided, so there are no figures
	fresh    bool // no cached refusal will do
	holding  bool // spareHold is this take's
	shared   bool // so that it cannot be used again
	revises  bool // it changes a cost
	slotted  bool
	released bool
	refunded bool
}

var decisions = sync.Pool{New: func() any { return new(Decision) }}

// NewDecision returns an unused Decision. Give it back with Free.
func NewDecision() *Decision { return decisions.Get().(*Decision) }

// Free ends the caller's use of d.
func (d *Decision) Free() {
	if !d.abandoned {
		decisions.Put(d)
	}
}

// Stopped reports whether the request is turned away.
func (d *Decision) Stopped() bool { return d.Outcome == core.Refused || d.Outcome == core.Unavailable }

// Unlimited reports whether only a block could refuse d.
func (d *Decision) Unlimited() bool { return d.Op.Limits[0].Algorithm == storage.Unlimited }

// HasFigures reports whether the Usages hold counts.
func (d *Decision) HasFigures() bool { return !d.blind && !d.Unlimited() }

// Tighter reports whether a says more than b about a request: it refuses for longer,
// or it has less left. A soft limit says least, since it never refuses.
func Tighter(a, b *storage.Usage) bool {
	switch {
	case a.Fits != b.Fits:
		return !a.Fits
	case a.Fits && a.Limit.Soft != b.Limit.Soft:
		return b.Limit.Soft
	case a.Fits && a.Remaining != b.Remaining:
		return a.Remaining < b.Remaining
	}
	return a.Wait > b.Wait
}

func (d *Decision) findLead() {
	usages := d.Result.Usages
	d.Lead = &usages[0]
	for i := 1; i < len(usages) && !d.TooLargeFor(d.Lead); i++ {
		if u := &usages[i]; d.TooLargeFor(u) || Tighter(u, d.Lead) {
			d.Lead = u
		}
	}
}

// TooLargeFor reports whether only a smaller cost could ever fit one of d's limits.
func (d *Decision) TooLargeFor(u *storage.Usage) bool {
	return !u.Fits && u.CanFit(0) && !u.CanFit(d.Op.Cost)
}

// NoLimit is the Result of what is not counted.
var NoLimit = core.Result{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt}

// Summarize writes the Decision as the app sees it. A Result is slow to return.
func (d *Decision) Summarize(r *core.Result) {
	d.summarizeOne(r, d.Lead)
	r.Allowed = !d.Stopped()
	if r.Allowed {
		r.RetryAfter = 0
	}
}

// summarizeOne writes the standing under one of the Decision's limits.
func (d *Decision) summarizeOne(r *core.Result, u *storage.Usage) {
	if d.Unlimited() && u.Fits {
		*r = NoLimit
		return
	}
	r.Allowed, r.Limiter, r.Name = u.Fits, d.Limiter.Name, d.NameOf(u)
	r.Limit, r.Granted, r.Used, r.Remaining = int(u.Size), int(u.Size-u.Limit.Size()), int(u.Used), int(u.Remaining)
	r.Window = time.Duration(u.Limit.Length(d.Op.At)) * time.Microsecond
	r.Reset, r.RetryAfter = time.Duration(u.Wait)*time.Microsecond, 0
	r.Blocked, r.TooLarge, r.Degraded = d.Result.Blocked, d.TooLargeFor(u), d.Err != nil
	if !u.Fits {
		r.RetryAfter = time.Duration(d.RetryAfter(u)) * time.Microsecond
	}
}

// NameOf returns the name to show for one of the Decision's limits.
func (d *Decision) NameOf(u *storage.Usage) string { return cmp.Or(u.Limit.Name, d.Limiter.Name) }

// RetryAfter returns the microseconds to report for a limit that refuses.
func (d *Decision) RetryAfter(u *storage.Usage) int64 {
	if fixed := d.Limiter.options.RetryAfter; fixed != 0 {
		return fixed.Microseconds()
	}
	return u.Wait
}
