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
}

// anyLength is the one counter of all the windows whose length varies.
var anyLength = keyhash.Named("any length")

// newRule takes a Limit that has a valid Window.
func newRule(limit core.Limit, sliding, lengthVaries bool) Rule {
	window := int64((limit.Window + time.Millisecond - 1) / time.Millisecond)
	r := Rule{
		Op:      storage.Op{Sliding: sliding, Max: int64(max(limit.Max, 0)), Window: window, KeepsEnd: lengthVaries},
		Counter: keyhash.OfLength(window),
	}
	if lengthVaries {
		r.Counter = anyLength
	}
	return r
}
