package table

import (
	"math"

	"github.com/limiter/limiter/storage"
)

// A cell holds one count of a key, or the extras of one, or its penalty. It has no pointers, so that it
// can lie in shared memory.
type cell struct {
	tag         uint64 // the key's hash above flagBits, and flags
	time        int64
	used, other float64
	id          uint32
	span        float32 // rounded up. Only the clean-up needs it to be exact enough
}

// The flags of a tag. Its lowest bits are the count's algorithm, or extras or penalty.
const (
	algorithmBits = 1<<3 - 1
	penalty       = algorithmBits
	extras        = penalty - 1 // a grant and the thresholds, which few counts have

	inUse     = 1 << 3
	offending = 1 << 4 // of a penalty
	// last marks the last of a key's cells in the order of probing. It is the one that
	// ends last, so it stands for the key, and has the next two flags.
	last    = 1 << 5
	refused = 1 << 6
	held    = 1 << 7 // the key has a slot, a grant or a penalty

	flagBits = 1<<8 - 1
)

func (c *cell) has(hash uint64) bool { return (c.tag^hash)&^flagBits == 0 }

func (c *cell) setCount(hash uint64, count *storage.Count) {
	c.tag, c.id = hash&^flagBits|inUse|uint64(count.Algorithm), count.ID
	c.time, c.used, c.other = count.Time, count.Used, *count.Other()
	if c.span = float32(count.Span); int64(c.span) < count.Span {
		c.span = math.Nextafter32(c.span, math.MaxFloat32)
	}
}

func (c *cell) setExtras(hash uint64, count *storage.Count) {
	*c = cell{tag: hash&^flagBits | inUse | extras, id: count.ID, time: count.Time, used: float64(count.Granted), other: float64(count.Reported)}
}

func hasExtras(count *storage.Count) bool { return count.Granted|count.Reported != 0 }

func holdsSomething(count *storage.Count) bool {
	return count.Granted > 0 || count.Algorithm == storage.InFlight && count.Used+*count.Other() > 0
}

func (c *cell) setPenalty(hash uint64, p *storage.Penalty) {
	*c = cell{tag: hash&^flagBits | inUse | penalty, time: p.BlockedUntil, used: float64(p.Lockouts), other: float64(p.LockedUntil)}
	if p.Offending {
		c.tag |= offending
	}
}

func (c *cell) penalty() storage.Penalty {
	return storage.Penalty{BlockedUntil: c.time, LockedUntil: int64(c.other), Lockouts: int64(c.used), Offending: c.tag&offending != 0}
}

// addTo puts c in its key's record.
func (c *cell) addTo(r *storage.Record) {
	if c.tag&algorithmBits == penalty {
		r.Penalty = c.penalty()
		return
	}
	i := 0
	for i < len(r.Counts) && r.Counts[i].ID != c.id {
		i++
	}
	if i == len(r.Counts) {
		r.Counts = append(r.Counts, storage.Count{ID: c.id})
	}
	if count := &r.Counts[i]; c.tag&algorithmBits == extras {
		count.Granted, count.Reported = int64(c.used), int64(c.other)
	} else {
		c.read(count)
	}
}

func (c *cell) read(count *storage.Count) {
	count.ID, count.Algorithm = c.id, storage.Algorithm(c.tag&algorithmBits)
	count.Time, count.Span, count.Used, *count.Other() = c.time, int64(c.span), c.used, c.other
}

// isRunning reports whether c is a fixed window or a period that has begun, given that it has not ended.
func (c *cell) isRunning(now int64) bool {
	return storage.Algorithm(c.tag&algorithmBits) <= storage.Calendar && c.time-now <= int64(c.span)
}

func (c *cell) ends() int64 {
	switch algorithm := storage.Algorithm(c.tag & algorithmBits); {
	case algorithm == penalty:
		return c.penaltyEnds()
	case algorithm.Lingers():
		return c.time + int64(c.span)
	}
	return c.time
}

func (c *cell) penaltyEnds() int64 {
	p := c.penalty()
	return p.Ends()
}

// protected reports whether to forget the key would free a client that is refused, or lose a slot or a grant.
func (c *cell) protected() bool { return c.tag&(refused|held) != 0 }

func (c *cell) worthLess(rival *cell) bool {
	switch {
	case c.protected() != rival.protected():
		return rival.protected()
	case c.used != rival.used:
		return c.used < rival.used
	}
	return c.ends() < rival.ends()
}

func cellsOf(r *storage.Record) int {
	n := len(r.Counts)
	for i := range r.Counts {
		if hasExtras(&r.Counts[i]) {
			n++
		}
	}
	if r.Ends() != 0 {
		n++
	}
	return n
}
