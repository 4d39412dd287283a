package table

import (
	"math"
	"math/bits"
	"slices"

	"github.com/limiter/limiter/storage"
)

// The low bits of a slot's tag.
const (
	inUse      = 1
	wasRefused = 2
	flags      = inUse | wasRefused
)

const (
	minSlots   = 8
	candidates = 8   // for eviction, not counting refused keys
	mostSeen   = 128 // counting them
)

type slot struct {
	tag                      uint64 // the key's hash, and flags
	expires, count, previous int64
}

// shard is a hash table with linear probing, at most three quarters full. Its
// methods are told if it is fixed: if slots cannot move or outgrow its capacity.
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

// load returns the index and State of a key, or -1.
func (sh *shard) load(hash uint64, op *storage.Op) (int, storage.State) {
	if sh.used == 0 {
		return -1, storage.State{}
	}
	for i := sh.home(hash); ; i = sh.after(i) {
		switch s := &sh.slots[i]; {
		case s.tag == 0:
			return -1, storage.State{}
		case s.tag|flags == hash|flags:
			return i, storage.State{End: s.expires - op.Retention(), Count: s.count, Previous: s.previous}
		}
	}
}

func (sh *shard) save(i int, state storage.State, op *storage.Op, refused bool) {
	s := &sh.slots[i]
	if s.expires <= op.Now {
		s.tag &^= wasRefused
	}
	if refused {
		s.tag |= wasRefused
	}
	s.expires, s.count, s.previous = state.End+op.Retention(), state.Count, state.Previous
	sh.earliest, sh.latest = min(sh.earliest, s.expires), max(sh.latest, s.expires)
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

// reserve makes room for one more entry, if it can.
func (sh *shard) reserve(fixed bool) bool {
	if sh.used*4 >= len(sh.slots)*3 && (!fixed || len(sh.slots) < cap(sh.slots)) {
		sh.resize(len(sh.slots)*4/3, fixed)
	}
	return sh.used*4 < len(sh.slots)*3
}

func (sh *shard) resize(n int, fixed bool) {
	n = max(n, minSlots)
	old := sh.slots
	if fixed {
		old = slices.Clone(old)
		sh.slots = sh.slots[:min(n, cap(sh.slots))]
		clear(sh.slots)
	} else {
		sh.slots = make([]slot, n)
	}
	sh.used, sh.hand = 0, 0
	for _, s := range old {
		if s.tag != 0 {
			sh.add(s)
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
		if s.expires <= now {
			worst = sh.hand
			break
		}
		if worst < 0 || s.worthLess(&sh.slots[worst]) {
			worst = sh.hand
		}
		if seen++; s.tag&wasRefused == 0 {
			unrefused++
		}
	}
	sh.remove(worst)
}

func (s *slot) worthLess(other *slot) bool {
	if (s.tag^other.tag)&wasRefused != 0 {
		return s.tag&wasRefused == 0
	}
	if a, b := s.count+s.previous, other.count+other.previous; a != b {
		return a < b
	}
	return s.expires < other.expires
}

// sweep removes expired entries, and returns how many slots it had to scan.
func (sh *shard) sweep(now int64, fixed bool) (scanned int) {
	if sh.latest <= now {
		sh.shardHead, sh.slots = shardHead{}, sh.slots[:0]
		if !fixed {
			sh.slots = nil
		}
		return 0
	}
	if sh.earliest > now {
		return 0
	}
	scanned, sh.earliest = len(sh.slots), math.MaxInt64
	for i := range sh.slots {
		s := &sh.slots[i]
		for s.tag != 0 && s.expires <= now {
			sh.remove(i)
		}
		if s.tag != 0 {
			sh.earliest = min(sh.earliest, s.expires)
		}
	}
	if len(sh.slots) > 4*max(sh.used, minSlots) {
		sh.resize(2*sh.used, fixed)
	}
	return scanned
}
