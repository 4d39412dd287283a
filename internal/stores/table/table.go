// Package table holds records in memory: private to a process, or shared by
// Prefork children.
package table

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/limiter/limiter/storage"
)

const (
	maxShards    = 256
	keysPerShard = 1024 // at least, so that a full shard has candidates to evict
	sweepEvery   = 1_000_000
	maxClockStep = 10_000_000 // back, that the next sweep waits out
	sweepBudget  = 2048       // cells
)

// Table holds records in process. It is a sharded hash table with no pointers in
// its entries and no goroutine. It knows a key by 56 bits of its hash, takes
// at most 64 bytes for each of its limits as it grows, and starts at 16 KB.
//
// When it is full, a new key replaces one of a few candidates: an expired one,
// else the least used of those never refused. Calls sweep out expired keys and
// give their memory back.
type Table struct {
	shards  []lockedShard
	maxKeys int64
	totals  *totals
	rank    uint64   // orders the tables whose shards are locked together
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
	return &Table{shards: make([]lockedShard, n), maxKeys: int64(maxKeys), totals: new(totals), rank: rand.Uint64()}
}

// Apply applies op to a key, given a hash that clients cannot predict, and leaves the
// key's record in r. Only a shared table can fail.
func (t *Table) Apply(hash uint64, op *storage.Op, r *storage.Record, res *storage.Result) error {
	if t.sweepIsDue(op.At) {
		t.sweep(op.At)
	}
	i := t.shardOf(hash)
	if err := t.lock(i, true); err != nil {
		return err
	}
	t.apply(i, hash, op, r, res)
	t.unlock(i)
	return nil
}

// Answer is a quicker Apply for a private table, which may leave r alone after a take. It reports
// whether that was the commonest: one window that is running, and has room.
func (t *Table) Answer(hash uint64, op *storage.Op, r *storage.Record, res *storage.Result) (plain bool) {
	if t.sweepIsDue(op.At) {
		t.sweep(op.At)
	}
	i := t.shardOf(hash)
	sh := &t.shards[i]
	sh.Lock()
	c := sh.loneCell(hash, op, res)
	plain = c != nil && c.isRunning(op.At) && storage.TakeRunning(op, res, c.time, &c.used)
	if !plain && (c == nil || !sh.takeAlone(c, op, res)) {
		t.apply(i, hash, op, r, res)
	}
	sh.Unlock()
	return plain
}

func (t *Table) apply(i int, hash uint64, op *storage.Op, r *storage.Record, res *storage.Result) {
	r.Clear()
	p := t.shards[i].load(hash, r)
	changed := r.Apply(op, res)
	flags := flagsOf(p, op, res)
	if changed {
		t.store(i, hash, r, p, flags, op.At)
	} else if p.last != nil && p.last.tag&flags != flags {
		p.last.tag |= flags
	}
}

// Store replaces a key's record in a private Table. op and res are what led to r.
func (t *Table) Store(hash uint64, op *storage.Op, r *storage.Record, res *storage.Result) {
	if t.sweepIsDue(op.At) {
		t.sweep(op.At)
	}
	i := t.shardOf(hash)
	sh := &t.shards[i]
	sh.Lock()
	defer sh.Unlock()
	p := sh.load(hash, nil)
	t.store(i, hash, r, p, flagsOf(p, op, res), op.At)
}

// flagsOf marks a key as refused from then until it ends, or is reset.
func flagsOf(p place, op *storage.Op, res *storage.Result) uint64 {
	stillRefused := p.last != nil && p.last.tag&refused != 0 && p.last.ends() > op.At
	if stillRefused || op.Kind == storage.Take && !res.Allowed {
		return refused
	}
	return 0
}

func (t *Table) shardOf(hash uint64) int { return int(hash>>8) & (len(t.shards) - 1) }

// store keeps r for the key that was at p.
func (t *Table) store(i int, hash uint64, r *storage.Record, p place, flags uint64, now int64) {
	sh, n := &t.shards[i].shard, cellsOf(r)
	if n == p.cells {
		if n > 0 {
			sh.save(hash, r, p.first, n, flags)
		}
		return
	}
	before := sh.keys
	if p.cells > 0 {
		sh.remove(hash)
	} else if t.totals.keys.Load() >= t.maxKeys && sh.keys > 0 {
		sh.evict(now)
	}
	if n > 0 && t.makeRoom(i, n, now) {
		sh.add(hash, r, flags)
	}
	if sh.keys != before {
		t.totals.keys.Add(int64(sh.keys - before))
	}
}

// makeRoom evicts keys only from a shared shard that cannot grow.
func (t *Table) makeRoom(i, cells int, now int64) bool {
	sh := &t.shards[i].shard
	if !sh.hasRoom(cells) {
		t.resize(i, len(sh.cells)*9/8+2*cells)
	}
	for !sh.hasRoom(cells) && sh.keys > 0 {
		sh.evict(now)
	}
	return sh.hasRoom(cells)
}

// resize gives shard i at least n cells. A shared one may stay as it is, if it is at its largest.
func (t *Table) resize(i, n int) {
	sh := &t.shards[i].shard
	n = max(n, minCells)
	if t.shared == nil {
		empty := slices.Grow([]cell(nil), n)
		sh.moveTo(empty[:cap(empty)]) // all that the allocator has set aside
		return
	}
	room, err := t.shared.cells(i, n)
	if err != nil || len(room) == len(sh.cells) {
		return
	}
	// Built aside and copied in, so that a process that is killed has little time to leave a mess.
	sh.moveTo(make([]cell, len(room)))
	copy(room, sh.cells)
	sh.cells = room
	t.shared.heads[i].size = len(room)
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
			before := sh.keys
			scanned += sh.sweep(now)
			if used := int(sh.used); len(sh.cells) > 4*max(used, minCells) {
				t.resize(i, 2*used)
			}
			if sh.keys != before {
				t.totals.keys.Add(int64(sh.keys - before))
			}
			t.unlock(i)
		}
		if i == len(t.shards)-1 {
			t.totals.sweepAt.Store(now + sweepEvery)
			return
		}
	}
}
