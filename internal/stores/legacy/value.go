package legacy

import (
	"encoding/binary"
	"time"

	"github.com/limiter/limiter/storage"
)

// value is a stored value of format 1, with its times in microseconds.
type value struct{ end, count, previous, blockedUntil int64 }

const (
	// blockMark plus the end of a block took the place of the previous count.
	blockMark = 1 << 52
	day       = int64(24 * time.Hour / time.Microsecond)
)

// decode returns the zero value for anything that is not of format 1.
func decode(state storage.State) (v value) {
	b := state.Bytes()
	if len(b) != 25 || b[0] != 1 {
		return v
	}
	number := func(at int) int64 { return int64(min(binary.BigEndian.Uint64(b[at:]), storage.MaxCount)) }
	microseconds := func(ms int64) int64 { return min(ms, storage.MaxCount/1000) * 1000 }
	v = value{end: microseconds(number(1)), count: number(9), previous: number(17)}
	if v.previous >= blockMark {
		v.blockedUntil, v.previous = microseconds(v.previous-blockMark), 0
	}
	return v
}

// changes returns what v adds to the count of limit.
func (v value) changes(limit *storage.Limit) (changes []storage.Change) {
	add := func(amount, time int64) {
		if amount > 0 {
			changes = append(changes, storage.Change{Limit: limit, Amount: amount, Mark: storage.Mark{Time: max(time, 1)}})
		}
	}
	if limit.Algorithm == storage.Bucket { // it is full at end, and lacked count tokens when it last changed
		add(v.count, v.end-int64(min(float64(v.count)*float64(limit.Window)/float64(limit.Max), storage.MaxCount)))
		return changes
	}
	add(v.count, v.end)
	add(v.previous, v.end-limit.Window)
	return changes
}

// guardPenalty reads a guard, which counted lockouts until a day after the last one's end.
func (v value) guardPenalty() (p storage.Penalty) {
	if v.count > 0 {
		p.Lockouts, p.LockedUntil = v.count, max(v.end-day, 1)
	}
	if v.blockedUntil > p.LockedUntil {
		p.BlockedUntil = v.blockedUntil
	}
	return p
}
