package storage

import (
	"cmp"
	"slices"
)

const (
	// MostCounts is how many counts a record keeps.
	MostCounts = 16
	// MaxCount is the largest number that Lua holds exactly. A count stops there.
	MaxCount = 1<<53 - 1

	second = 1_000_000
	day    = 24 * 60 * 60 * second
	// longest is 100 years.
	longest = 36525 * day
)

// Record is all that is known of a key: a [State], decoded.
type Record struct {
	Counts []Count
	Penalty
	// Until these times, format 1's blocks and its counts are not adopted.
	blocksSealed, countsSealed int64
}

// Penalty is a key's block and its lockouts.
type Penalty struct {
	BlockedUntil int64
	LockedUntil  int64
	// Lockouts is how many there have been. They are forgotten a day after the last.
	Lockouts int64
	// Offending says that nothing has been admitted since the last lockout began.
	Offending bool
}

// Count is what a key has used of one limit.
type Count struct {
	ID        uint32
	Algorithm Algorithm
	adopted   bool // format 1's count has been added
	// Time is when the window ends, or when the bucket last changed. A bucket's
	// never moves back, so clocks that disagree cannot create tokens.
	Time int64
	// Span is the window's length, or how long after Time the bucket is surely full.
	Span int64
	// Used is the window's count, or the tokens that were missing at Time.
	Used float64
	// Granted raises the limit until the window ends.
	Granted int64
	// Reported is the highest threshold that the period has passed.
	Reported int64

	previous float64 // the count of the window before
	returned float64 // all the tokens that have been given back to the bucket
	anchor   float64 // of the limit that set a calendar's Time

	// The limit that last wrote the count is one of these, for those who have no Config.
	limit       *Limit
	description string
}

// Ends returns the time from which c no longer matters.
func (c *Count) Ends() int64 {
	if c.Algorithm.Lingers() {
		return c.Time + c.Span
	}
	return c.Time
}

// life is the time until c ends. A clock that was far ahead cannot make it longer than c needs.
func (c *Count) life(now int64) int64 {
	opened := c.Time
	if c.Algorithm != Bucket {
		opened -= c.Span
	}
	return c.Ends() - max(now, opened)
}

// Ends returns the time from which p no longer matters.
func (p *Penalty) Ends() int64 {
	if p.Lockouts > 0 {
		return max(p.BlockedUntil, p.LockedUntil+day)
	}
	return p.BlockedUntil
}

// Lengthen adds other to p. To do so twice does no harm.
func (p *Penalty) Lengthen(other Penalty) {
	p.BlockedUntil = max(p.BlockedUntil, other.BlockedUntil)
	if other.LockedUntil > p.LockedUntil {
		p.LockedUntil, p.Lockouts, p.Offending = other.LockedUntil, other.Lockouts, other.Offending
	}
}

// Clear empties r, and keeps its memory.
func (r *Record) Clear() { *r = Record{Counts: r.Counts[:0]} }

// Life returns how long r has to be kept.
func (r *Record) Life(now int64) int64 {
	life := max(r.Ends(), r.blocksSealed, r.countsSealed, now) - now
	for i := range r.Counts {
		life = max(life, r.Counts[i].life(now))
	}
	return life
}

// read makes u.count the count of a limit as of now.
func (r *Record) read(l *Limit, now int64, u *Usage) {
	u.Limit, u.index = l, -1
	for i := range r.Counts {
		if c := &r.Counts[i]; c.ID == l.ID && c.Algorithm == l.Algorithm {
			u.index, u.count = i, *c
			break
		}
	}
	if u.index < 0 {
		u.count = Count{}
	}
	u.count.advance(l, now)
}

// advance brings a count up to now.
func (c *Count) advance(l *Limit, now int64) {
	if c.Ends() <= now {
		*c = Count{ID: l.ID, Algorithm: l.Algorithm}
	}
	if l.Algorithm == Bucket {
		c.refill(l, now)
	} else if now >= c.Time {
		c.roll(l, now)
	}
}

// write follows read.
func (r *Record) write(u *Usage) {
	u.count.limit = u.Limit
	if u.index < 0 {
		u.index = len(r.Counts)
		r.Counts = append(r.Counts, u.count)
	} else {
		r.Counts[u.index] = u.count
	}
}

// tidy precedes each write to a store. It reports whether a live count had to go.
func (r *Record) tidy(op *Op) (dropped bool) {
	for i := len(r.Counts) - 1; i >= 0; i-- {
		if r.Counts[i].Ends() <= op.At {
			r.Counts = slices.Delete(r.Counts, i, i+1)
		}
	}
	if r.hasHead() {
		r.tidyHead(op.At)
	}
	for len(r.Counts) > MostCounts && r.dropSoonest(op) {
		dropped = true
	}
	return dropped
}

// hasHead reports whether r has anything but counts.
func (r *Record) hasHead() bool {
	return r.BlockedUntil|r.Lockouts|r.blocksSealed|r.countsSealed != 0
}

func (r *Record) tidyHead(now int64) {
	for _, until := range []*int64{&r.BlockedUntil, &r.blocksSealed, &r.countsSealed} {
		if *until <= now {
			*until = 0
		}
	}
	if r.Lockouts == 0 || r.LockedUntil+day <= now {
		r.Penalty = Penalty{BlockedUntil: r.BlockedUntil}
	}
}

// dropSoonest spares op's own counts, or a limit could never apply to a full record.
func (r *Record) dropSoonest(op *Op) bool {
	others := slices.DeleteFunc(slices.Clone(r.Counts), func(c Count) bool { return op.writes(c.ID) })
	if len(others) == 0 {
		return false
	}
	soonest := slices.MinFunc(others, func(a, b Count) int { return cmp.Or(cmp.Compare(a.Ends(), b.Ends()), cmp.Compare(a.ID, b.ID)) })
	r.Counts = slices.DeleteFunc(r.Counts, func(c Count) bool { return c.ID == soonest.ID })
	return true
}

func (op *Op) writes(id uint32) bool {
	if op.Kind == Take {
		return slices.ContainsFunc(op.Limits, func(l Limit) bool { return l.ID == id })
	}
	return slices.ContainsFunc(op.Changes, func(c Change) bool { return c.Limit.ID == id })
}
