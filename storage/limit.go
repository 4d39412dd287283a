package storage

import (
	"time"

	"github.com/limiter/limiter/core"
)

// Algorithm is a kind of limit. The numbers are part of the stored format.
type Algorithm uint8

// The algorithms.
const (
	Fixed Algorithm = iota
	Calendar
	Sliding
	// InFlight counts slots in the window where they were taken or last renewed, and
	// in the whole of the next.
	InFlight
	Bucket
	// Unlimited counts nothing. Only a block refuses it.
	Unlimited
)

// Limit is a limit as counting takes it.
type Limit struct {
	// ID tells this limit's count from the key's others.
	ID        uint32
	Algorithm Algorithm
	// AnyLength says that the ID does not depend on the Window.
	AnyLength bool
	// Soft says that it never refuses.
	Soft   bool
	Period core.Period // of a Calendar
	// Max is the limit, or the tokens that a bucket gains in each Window. A bucket's is at least 1.
	Max    int64
	Window int64
	Burst  int64
	Zone   *time.Location // of a Calendar; nil is UTC
	Anchor int64          // of a Calendar, or 0
	Name   string
}

// Size is the most that a key can use at once.
func (l *Limit) Size() int64 {
	if l.Algorithm == Bucket {
		return l.Burst
	}
	return l.Max
}

// CostOf returns what a request of the given cost takes from l.
func (l *Limit) CostOf(cost int64) int64 {
	switch {
	case l.Algorithm == InFlight && l.ID != prepaidID:
		return 1
	case l.Algorithm == Unlimited:
		return 0
	}
	return cost
}

// Length returns the time in which a key can use its whole limit once, or 0 if time does not matter.
func (l *Limit) Length(now int64) int64 {
	switch l.Algorithm {
	case Calendar:
		start, end := l.PeriodAt(now)
		return end - start
	case Bucket:
		return l.timeToRefill(float64(l.Burst))
	case InFlight, Unlimited:
		return 0
	}
	return l.Window
}

// Lingers reports whether a count still matters for a Span after its Time.
func (a Algorithm) Lingers() bool { return a >= Sliding }
