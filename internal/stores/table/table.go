// Package table holds counters in memory: private to a process, or shared by
// Prefork children.
package table

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/limiter/limiter/storage"
)

const (
	maxShards    = 256
	keysPerShard = 1024 // at least, so that a full shard has candidates to evict
	sweepEvery   = 1000
	maxClockStep = 10_000 // back, that the next sweep waits out
	sweepBudget  = 2048   // slots
)

// Table holds counts in process. It is a sharded hash table with no pointers in
// its entries and no goroutine. It knows a key by 62 bits of its hash, takes
// at most 60 bytes for each as it grows, and starts at 16 KB.
//
// When it is full, a new key replaces one of a few candidates: an expired one,
// else the least used of those never refused. Calls sweep out expired keys and
// give their memory back.
type Table struct {
	shards  []lockedShard
	maxKeys int64
	totals  *totals
	shared  *sharing // nil unless Prefork children share the table
}

// lockedShard fills one cache line.
type lockedShard struct {
	sync.Mutex
	shard
}

// totals is the table-wide state.
type totals struct {
	sweepAt   atomic.Int64 // when the next sweep is due
	sweepNext atomic.Int64 // the shard that the sweep has reached
	_         [48]byte     // every call reads sweepAt, and new keys write keys
	keys      atomic.Int64
	_         [56]byte
}

// NewTable returns a Table that holds up to maxKeys keys.
func NewTable(maxKeys int) *Table {
	n := 1 << (bits.Len(uint(min(max(maxKeys/keysPerShard, 1), maxShards))) - 1)
	return &Table{shards: make([]lockedShard, n), maxKeys: int64(maxKeys), totals: new(totals)}
}

// Count applies op to a key, given a hash that clients cannot predict. Only a
// shared table can fail.
func (t *Table) Count(hash uint64, op *storage.Op, res *storage.Result) error {
	if t.sweepIsDue(op.Now) {
		t.sweep(op.Now)
	}
	i := t.shardOf(hash)
	sh := &t.shards[i]
	if t.shared == nil {
		sh.Lock()
	} else if err := t.lockShared(i, true); err != nil {
		return err
	}
	s, at := sh.find(hash)
	old := s.state()
	next, keep := old.Next(op, res), Protected(op, res)
	if s != nil && next.End == old.End && s.serves(op, keep) { // most calls
		s.count, s.previous = next.Count, next.Previous
	} else {
		t.store(i, at, hash, next, op, keep)
	}
	if t.shared == nil {
		sh.Unlock()
	} else {
		t.unlockShared(i)
	}
	return nil
}

// Load returns a key's State as of op.Now. It is for a private Table.
func (t *Table) Load(hash uint64, op *storage.Op) storage.State {
	sh := &t.shards[t.shardOf(hash)]
	sh.Lock()
	defer sh.Unlock()
	s, _ := sh.find(hash)
	peek := *op
	peek.Kind = storage.Peek
	var res storage.Result
	s.state().Next(&peek, &res)
	return res.State
}

// Store replaces a key's State in a private Table. A refused key is kept longest.
func (t *Table) Store(hash uint64, op *storage.Op, state storage.State, refused bool) {
	if t.sweepIsDue(op.Now) {
		t.sweep(op.Now)
	}
	if state.Count == 0 && state.Previous == 0 {
		state = storage.State{}
	}
	sh := &t.shards[t.shardOf(hash)]
	sh.Lock()
	defer sh.Unlock()
	_, at := sh.find(hash)
	t.store(t.shardOf(hash), at, hash, state, op, refused)
}

// Protected reports whether a key is to be kept longest when the table is full,
// because forgetting it would free a client that is refused or holds a slot.
func Protected(op *storage.Op, res *storage.Result) bool {
	if op.InFlight {
		return res.Remaining < op.Max
	}
	return !res.Allowed && op.Kind != storage.Peek
}

func (t *Table) shardOf(hash uint64) int { return int(hash>>8) & (len(t.shards) - 1) }

// store keeps s for the key at index at, which is -1 for a new key.
func (t *Table) store(i, at int, hash uint64, s storage.State, op *storage.Op, refused bool) {
	sh := &t.shards[i].shard
	if s.End == 0 {
		if at >= 0 {
			sh.remove(at)
			t.totals.keys.Add(-1)
		}
		return
	}
	if at < 0 {
		at = t.insert(i, hash, op.Now)
	}
	sh.save(at, s, op, refused)
}

func (t *Table) insert(i int, hash uint64, now int64) int {
	sh := &t.shards[i].shard
	full := t.totals.keys.Add(1) > t.maxKeys && sh.used > 0
	if sh.crowded() && !full {
		t.resize(i, len(sh.slots)*4/3)
	}
	if full || sh.crowded() {
		sh.evict(now)
		t.totals.keys.Add(-1)
	}
	return sh.add(slot{tag: hash&^flags | inUse})
}

// resize gives shard i about n slots. A shared one may stay as it is, if it is at its largest.
func (t *Table) resize(i, n int) {
	sh := &t.shards[i].shard
	n = max(n, minSlots)
	if t.shared == nil {
		sh.moveTo(make([]slot, n), sh.slots)
		return
	}
	place, err := t.shared.slots(i, n)
	if err != nil || len(place) == len(sh.slots) && n > len(place) {
		return
	}
	// Built aside and copied in, so that a process that is killed has little time to leave a mess.
	sh.moveTo(make([]slot, len(place)), sh.slots)
	copy(place, sh.slots)
	sh.slots = place
	t.shared.heads[i].size = len(place)
}

func (t *Table) lock(i int, wait bool) error {
	if t.shared != nil {
		return t.lockShared(i, wait)
	}
	t.shards[i].Lock()
	return nil
}

func (t *Table) unlock(i int) {
	if t.shared != nil {
		t.unlockShared(i)
		return
	}
	t.shards[i].Unlock()
}

func (t *Table) sweepIsDue(now int64) bool {
	wait := t.totals.sweepAt.Load() - now
	return wait <= 0 || wait > sweepEvery+maxClockStep
}

// sweep goes on through the shards until it has used up its budget, so that no
// call pays for much more than one shard.
func (t *Table) sweep(now int64) {
	for scanned := 0; scanned < sweepBudget; {
		i := int(t.totals.sweepNext.Add(1)-1) & (len(t.shards) - 1)
		if t.lock(i, false) == nil {
			sh := &t.shards[i].shard
			before := sh.used
			scanned += sh.sweep(now)
			if len(sh.slots) > 4*max(sh.used, minSlots) {
				t.resize(i, 2*sh.used)
			}
			if sh.used != before {
				t.totals.keys.Add(int64(sh.used - before))
			}
			t.unlock(i)
		}
		if i == len(t.shards)-1 {
			t.totals.sweepAt.Store(now + sweepEvery)
			return
		}
	}
}
