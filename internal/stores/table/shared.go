package table

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/shm"
	"github.com/limiter/limiter/storage"
)

const (
	// These keep a table within one shared region.
	maxSharedKeys  = 1 << 25
	maxSharedCells = 1 << 26
	// cellsPerKey is room for eight limits and a penalty, in a shard that has more than its share.
	cellsPerKey = 13
	// tierGrowth is how many times larger each tier is than the one before.
	tierGrowth = 16
)

// sharing puts a Table's shards in memory that other processes map too.
type sharing struct {
	heads []sharedHead
	// A shard lies in the smallest tier that it fits. A tier is mapped when it is
	// first needed, so that a table with few keys takes little address space.
	tiers []tier
	seed  uint64
	locks []shm.Lock // for each shard
}

type tier struct {
	perShard int
	cells    func() ([]cell, error)
}

type sharedHead struct {
	lock atomic.Uint64
	size int
	shardHead
	_ [16]byte
}

// NewSharedTable returns the Table of the given name among the processes that
// one parent started from one command line, as Fiber's Prefork does. It works
// on Linux only, and holds at most 2^25 keys.
//
// A call fails when another process holds its shard for longer than timeout.
// changed is called with an error when that begins and with nil when it ends.
func NewSharedTable(name string, maxKeys int, timeout time.Duration, changed func(error)) (*Table, error) {
	maxKeys = min(maxKeys, maxSharedKeys)
	t := NewTable(maxKeys)
	n := len(t.shards)
	region, err := shm.Open(fmt.Sprint(maxKeys, " ", name))
	if err != nil {
		return nil, err
	}
	s := &sharing{seed: region.Seed, locks: make([]shm.Lock, n)}
	shared, totalsErr := shm.Map[totals](region, 0, 1)
	s.heads, err = shm.Map[sharedHead](region, shm.Size[totals](1), n)
	s.layOut(region, shm.Size[totals](1)+shm.Size[sharedHead](n), min(cellsPerKey*(maxKeys+minCells), maxSharedCells)/n)
	_, cellsErr := s.tiers[0].cells()
	if err := errors.Join(totalsErr, err, cellsErr); err != nil {
		return nil, err
	}
	for i := range s.locks {
		s.locks[i] = shm.Lock{Word: &s.heads[i].lock, Patience: timeout, Changed: changed}
	}
	t.totals, t.shared, t.rank = &shared[0], s, keyhash.Sum([]byte(name)).Bits() // the same in every process
	return t, nil
}

func (s *sharing) layOut(region *shm.Region, offset int64, mostCells int) {
	for perShard := 0; perShard < mostCells; {
		perShard = min(max(perShard*tierGrowth, 4*minCells), mostCells)
		at, n := offset, perShard*len(s.heads)
		s.tiers = append(s.tiers, tier{perShard, sync.OnceValues(func() ([]cell, error) { return shm.Map[cell](region, at, n) })})
		offset += shm.Size[cell](n)
	}
}

// Seed returns a random number that the processes which share t agree on.
func (t *Table) Seed() uint64 { return t.shared.seed }

// cells returns the place of shard i when it has n cells, or as many as it can have.
func (s *sharing) cells(i, n int) ([]cell, error) {
	t := &s.tiers[0]
	for k := 1; t.perShard < n && k < len(s.tiers); k++ {
		t = &s.tiers[k]
	}
	all, err := t.cells()
	if err != nil {
		return nil, err
	}
	return all[i*t.perShard:][:min(n, t.perShard)], nil
}

// lockShared takes shard i from the other processes and brings sh up to date.
func (t *Table) lockShared(i int, wait bool) error {
	s, sh := t.shared, &t.shards[i]
	orphaned, err := s.locks[i].Acquire(wait)
	if err != nil {
		return err
	}
	head := &s.heads[i]
	sh.Lock() // never contended, but the race detector cannot see the lock above
	sh.shardHead = head.shardHead
	if len(sh.cells) != head.size {
		sh.cells, err = s.cells(i, head.size)
	}
	if err != nil {
		sh.Unlock()
		s.locks[i].Release()
		return err
	}
	if orphaned {
		t.repair(i)
	}
	return nil
}

func (t *Table) unlockShared(i int) {
	head, sh := &t.shared.heads[i], &t.shards[i]
	head.shardHead, head.size = sh.shardHead, len(sh.cells)
	sh.Unlock()
	t.shared.locks[i].Release()
}

// repair rebuilds a shard whose last holder died, perhaps halfway through a change.
func (t *Table) repair(i int) {
	sh := &t.shards[i].shard
	records := map[uint64]*storage.Record{}
	for k := range sh.cells {
		c := &sh.cells[k]
		if c.tag == 0 {
			continue
		}
		hash := c.tag &^ flagBits
		if records[hash] == nil {
			records[hash] = new(storage.Record)
		}
		c.addTo(records[hash])
	}
	before := sh.keys
	sh.shardHead = shardHead{}
	clear(sh.cells)
	for hash, r := range records {
		if n := cellsOf(r); n > 0 && sh.hasRoom(n) {
			sh.add(hash, r, 0)
		}
	}
	t.totals.keys.Add(int64(sh.keys - before))
}
