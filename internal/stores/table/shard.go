package table

import (
	"math"
	"math/bits"

	"github.com/limiter/limiter/storage"
)

// The low bits of a slot's tag.
const (
	inUse     = 1
	protected = 2
	flags     = inUse | protected
)

const (
	minSlots   = 8
	candidates = 8   // for eviction, not counting refused keys
	mostSeen   = 128 // counting them
)

type slot struct {
	tag uint64 // the key's hash, and flags
	// ends has the State's End above retentionBits, which hold the base 2 logarithm
	// of how much longer the State matters, rounded up.
	ends            int64
	count, previous int64
}

const retentionBits = 6

// state returns the zero State for a nil slot.
func (s *slot) state() storage.State {
	if s == nil {
		return storage.State{}
	}
	return storage.State{End: s.ends >> retentionBits, Count: s.count, Previous: s.previous}
}

func (s *slot) expires() int64 {
	return s.ends>>retentionBits + 1<<(s.ends&(1<<retentionBits-1)) - 1
}

// serves reports whether s is right for op as it is, apart from its counts.
func (s *slot) serves(op *storage.Op, refused bool) bool {
	retentionVaries := op.KeepsEnd && op.Sliding
	return (!refused || s.tag&protected != 0) && !op.InFlight && !retentionVaries
}

// shard is a hash table with linear probing, at most three quarters full.
type shard struct {
	shardHead
	slots []slot
}

// shardHead is the part of a shard that can lie in shared memory.
type shardHead struct {
	used, hand       int
	earliest, latest int64 // bounds on the slots' expiry
}

func (sh *shard) home(tag uint64) int {
	i, _ := bits.Mul64(tag&^flags, uint64(len(sh.slots)))
	return int(i)
}

func (sh *shard) after(i int) int {
	if i+1 == len(sh.slots) {
		return 0
	}
	return i + 1
}

// find returns a key's slot and its index, or nil.
func (sh *shard) find(hash uint64) (*slot, int) {
	for i := sh.home(hash); i < len(sh.slots); i = sh.after(i) {
		s := &sh.slots[i]
		if s.tag == 0 {
			break
		}
		if s.tag|flags == hash|flags {
			return s, i
		}
	}
	return nil, -1
}

func (sh *shard) save(i int, state storage.State, op *storage.Op, refused bool) {
	s := &sh.slots[i]
	if s.expires() <= op.Now || op.InFlight {
		s.tag &^= protected
	}
	if refused {
		s.tag |= protected
	}
	s.ends = state.End<<retentionBits | int64(bits.Len64(uint64(op.Retention())))
	s.count, s.previous = state.Count, state.Previous
	sh.earliest, sh.latest = min(sh.earliest, s.expires()), max(sh.latest, s.expires())
}

func (sh *shard) add(s slot) int {
	i := sh.home(s.tag)
	for sh.slots[i].tag != 0 {
		i = sh.after(i)
	}
	sh.slots[i] = s
	sh.used++
	return i
}

// remove closes the gap with the entries that had probed past it.
func (sh *shard) remove(gap int) {
	for i := sh.after(gap); sh.slots[i].tag != 0; i = sh.after(i) {
		// As unsigned numbers these order like distances backwards round the table.
		if uint(i-sh.home(sh.slots[i].tag)) >= uint(i-gap) {
			sh.slots[gap], gap = sh.slots[i], i
		}
	}
	sh.slots[gap] = slot{}
	sh.used--
}

func (sh *shard) crowded() bool { return sh.used*4 >= len(sh.slots)*3 }

// moveTo makes empty the shard's slots, and fills it from old. An entry that is
// there twice, because a process died while moving it, is kept once.
func (sh *shard) moveTo(empty, old []slot) {
	sh.slots, sh.used, sh.hand = empty, 0, 0
	for _, s := range old {
		if s.tag == 0 || sh.used == len(empty)-1 {
			continue
		}
		i := sh.home(s.tag)
		for empty[i].tag != 0 && empty[i].tag|flags != s.tag|flags {
			i = sh.after(i)
		}
		if empty[i].tag == 0 {
			empty[i] = s
			sh.used++
		}
	}
}

// evict removes the least valuable of the next few entries under a clock hand.
// Candidates near the new key instead would let dense runs of slots build up.
func (sh *shard) evict(now int64) {
	worst := -1
	for seen, unrefused := 0, 0; seen < min(sh.used, mostSeen) && unrefused < candidates; sh.hand = sh.after(sh.hand) {
		s := &sh.slots[sh.hand]
		if s.tag == 0 {
			continue
		}
		if s.expires() <= now {
			worst = sh.hand
			break
		}
		if worst < 0 || s.worthLess(&sh.slots[worst]) {
			worst = sh.hand
		}
		seen++
		if s.tag&protected == 0 {
			unrefused++
		}
	}
	sh.remove(worst)
}

func (s *slot) worthLess(other *slot) bool {
	if (s.tag^other.tag)&protected != 0 {
		return s.tag&protected == 0
	}
	if a, b := s.count+s.previous, other.count+other.previous; a != b {
		return a < b
	}
	return s.expires() < other.expires()
}

// sweep removes expired entries, and returns how many slots it had to scan.
func (sh *shard) sweep(now int64) (scanned int) {
	if sh.latest <= now {
		*sh = shard{}
		return 0
	}
	if sh.earliest > now {
		return 0
	}
	sh.earliest = math.MaxInt64
	for i := range sh.slots {
		s := &sh.slots[i]
		for s.tag != 0 && s.expires() <= now {
			sh.remove(i)
		}
		if s.tag != 0 {
			sh.earliest = min(sh.earliest, s.expires())
		}
	}
	return len(sh.slots)
}
