// Package limits reads limits, checks them, and turns them into the rules that
// counting applies.
package limits

import (
	"math"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

const (
	// Unlimited is the Max of a request that is not counted.
	Unlimited = math.MinInt
	// DefaultMax is the Max of a Config that gives none.
	DefaultMax = 5
	// Most is how many limits one key can have.
	Most = 8

	day       = 24 * time.Hour
	maxWindow = 36525 * day
)

// ValidWindow reports whether d is from a millisecond to 100 years.
func ValidWindow(d time.Duration) bool { return time.Millisecond <= d && d <= maxWindow }

// Rule is a limit as counting takes it.
type Rule struct {
	// Op has the fields that describe the limit.
	Op storage.Op
	// Counter tells this limit's counts from the limiter's others.
	Counter keyhash.Counter
	// Salt is the Counter's.
	Salt uint64
	// Limit is what the Rule was made from.
	Limit core.Limit
}

// The kinds of counter, which are part of the stored format. A window that is
// known by its length has none.
const (
	anyLength  = 'v'
	named      = 'n'
	bucket     = 'b'
	calendar   = 'c'
	inFlight   = 'f'
	blockGuard = 'g'
)

// guard is the counter that holds a key's block, and how often it has been locked out.
var guard = Rule{
	Op:      storage.Op{Max: math.MaxInt64, Window: day.Milliseconds(), KeepsEnd: true},
	Counter: keyhash.Counter{Kind: blockGuard},
	Salt:    keyhash.Counter{Kind: blockGuard}.Salt(),
}

// set makes r the Rule for a Limit that has no mistake, and has a Window or a Period.
func (r *Rule) set(limit *core.Limit, sliding, lengthVaries bool) {
	window := int64((limit.Window + time.Millisecond - 1) / time.Millisecond)
	r.Limit = *limit
	r.Op = storage.Op{Max: int64(max(limit.Max, 0)), Window: window}
	r.Counter = keyhash.Counter{Length: window, Name: limit.Name}
	switch {
	case limit.Burst > 0 && limit.Max > 0:
		r.Counter.Kind = bucket
		r.setBucket()
	case limit.Period != 0:
		r.Counter.Kind, r.Counter.Length = calendar, int64(limit.Period)
		r.Op.KeepsEnd, r.Op.Window = true, usualLength[limit.Period].Milliseconds()
	case limit.InFlight:
		r.Counter.Kind = inFlight
		r.Op.InFlight = true
	case limit.Name != "":
		r.Counter.Kind = named
		r.Op.Sliding, r.Op.KeepsEnd = sliding, true
	case lengthVaries:
		r.Counter.Kind = anyLength
		r.Op.Sliding, r.Op.KeepsEnd = sliding, true
	default:
		r.Op.Sliding = sliding
	}
	if limit.Name != "" || lengthVaries && limit.Period == 0 {
		r.Counter.Length = 0
	}
	r.Salt = r.Counter.Salt()
}

// setBucket brings the rate to numbers that storage can multiply exactly. Only a
// huge bucket with an odd rate needs rounding, which is down, and by under 0.2%.
func (r *Rule) setBucket() {
	op := &r.Op
	op.Burst = min(int64(r.Limit.Burst), storage.MaxBucket)
	fits := func() bool { return op.Window <= storage.MaxBucket/op.Burst }
	if !fits() {
		a, b := op.Max, op.Window
		for b != 0 {
			a, b = b, a%b
		}
		op.Max, op.Window = op.Max/a, op.Window/a
	}
	for !fits() {
		op.Max, op.Window = max(op.Max/2, 1), (op.Window+1)/2
	}
	op.Max = min(op.Max, storage.MaxBucket)
}

// Size is the most that a key can use at once: a bucket's Burst, else Max.
func (r *Rule) Size() int64 {
	if r.Op.Burst > 0 {
		return r.Op.Burst
	}
	return r.Op.Max
}

// Span orders a key's limits for counting: the sooner one recovers, the earlier it comes.
func (r *Rule) Span() int64 {
	switch {
	case r.Op.InFlight:
		return 0
	case r.Op.Burst > 0:
		return r.Op.Window / r.Op.Max
	}
	return r.Op.Window
}
