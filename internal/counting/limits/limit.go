// Package limits reads limits, checks them, and turns them into those that
// counting takes.
package limits

import (
	"math"
	"time"

	"github.com/limiter/limiter/core"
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

var usualLength = [...]time.Duration{core.Day: day, core.Week: 7 * day, core.Month: 30 * day, core.Year: 365 * day}

// None is the limits of a request that is not counted. Only a block refuses it.
var None = []storage.Limit{{Algorithm: storage.Unlimited, Max: math.MaxInt, Window: time.Minute.Microseconds()}}

// set makes l the form of a Limit that has no mistake, and has a Window or a Period.
func set(l *storage.Limit, limit *core.Limit, sliding, lengthVaries bool) {
	length := int64((limit.Window + time.Millisecond - 1) / time.Millisecond)
	*l = storage.Limit{Max: int64(max(limit.Max, 0)), Window: length * 1000, Name: limit.Name, Soft: limit.Soft}
	switch {
	case limit.Burst > 0 && limit.Max > 0:
		l.Algorithm, l.Burst = storage.Bucket, int64(limit.Burst)
	case limit.Period != 0:
		l.Algorithm, l.Period, l.Zone = storage.Calendar, limit.Period, limit.Zone
		l.Window, length = usualLength[limit.Period].Microseconds(), int64(limit.Period)
		if !limit.Anchor.IsZero() {
			l.Anchor = max(limit.Anchor.Unix()*1e6, 1) // whole seconds, as a database may keep them
		}
	case limit.InFlight:
		l.Algorithm = storage.InFlight
	case sliding:
		l.Algorithm = storage.Sliding
	}
	if limit.Name != "" || lengthVaries && limit.Period == 0 {
		l.AnyLength, length = true, 0
	}
	l.ID = idOf(l.Algorithm, length, l.Name)
}

// idOf is part of the stored format.
func idOf(algorithm storage.Algorithm, length int64, name string) uint32 {
	const odd = 0x9e3779b97f4a7c15
	id := (uint64(length)<<8 | uint64(algorithm) + 1) * odd
	for i := range len(name) {
		id = (id ^ id>>32 ^ uint64(name[i])) * odd
	}
	return uint32(id >> 32)
}

// Public returns l as the app would write it.
func Public(l *storage.Limit) core.Limit {
	limit := core.Limit{Max: int(l.Max), Burst: int(l.Burst), Period: l.Period, Zone: l.Zone, InFlight: l.Algorithm == storage.InFlight, Name: l.Name, Soft: l.Soft}
	if l.Anchor != 0 {
		limit.Anchor = time.Unix(l.Anchor/1e6, 0).UTC()
	}
	if l.Algorithm != storage.Calendar {
		limit.Window = time.Duration(l.Window) * time.Microsecond
	}
	return limit
}
