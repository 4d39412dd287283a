package table

import (
	"errors"
	"fmt"
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/shm"
)

// maxSharedKeys keeps a table within one shared region.
const maxSharedKeys = 1 << 25

var errStalled = errors.New("another Prefork child has stalled while updating the shared table")

// sharing puts a Table's shards in memory that other processes map too.
type sharing struct {
	heads   []sharedHead
	seed    uint64
	timeout time.Duration
	changed func(error)
	// stalledAt is, for each shard, the turn that outlasted the timeout, or 0.
	stalledAt []atomic.Uint64
}

type sharedHead struct {
	turn atomic.Uint64 // odd while the shard is locked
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
	perShard := 2*maxKeys/n + minSlots
	region, err := shm.Open(fmt.Sprint(maxKeys, " ", name), shm.Size[totals](1)+shm.Size[sharedHead](n)+n*shm.Size[slot](perShard))
	if err != nil {
		return nil, err
	}
	t.totals = &shm.Carve[totals](region, 1)[0]
	t.shared = &sharing{
		heads: shm.Carve[sharedHead](region, n), seed: region.Seed,
		timeout: timeout, changed: changed, stalledAt: make([]atomic.Uint64, n),
	}
	for i := range t.shards {
		t.shards[i].slots = shm.Carve[slot](region, perShard)[:0]
	}
	return t, nil
}

// scramble hides where a key lands: the hash that all children agree on is
// one that a client can compute too.
func (s *sharing) scramble(hash uint64) uint64 {
	hi, lo := bits.Mul64(hash^s.seed, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

// lock takes shard i from the other processes and brings sh up to date.
func (s *sharing) lock(i int, sh *lockedShard, wait bool) error {
	head, stalledAt := &s.heads[i], &s.stalledAt[i]
	var waitingFor uint64
	var since time.Time
	for tries := 0; ; tries++ {
		turn := head.turn.Load()
		if turn%2 == 0 {
			if stalledAt.Load() != 0 && stalledAt.Swap(0) != 0 {
				s.changed(nil)
			}
			if head.turn.CompareAndSwap(turn, turn+1) {
				break
			}
			continue
		}
		switch {
		case !wait || turn == stalledAt.Load():
			return errStalled
		case tries < 100:
			runtime.Gosched()
		case turn != waitingFor: // a busy shard is not a stalled one
			waitingFor, since = turn, time.Now()
		case time.Since(since) < s.timeout:
			time.Sleep(50 * time.Microsecond)
		default:
			if stalledAt.Swap(turn) == 0 {
				s.changed(errStalled)
			}
			return errStalled
		}
	}
	sh.Lock() // never contended, but the race detector cannot see the lock above
	sh.shardHead, sh.slots = head.shardHead, sh.slots[:head.size]
	return nil
}

func (s *sharing) unlock(i int, sh *lockedShard) {
	head := &s.heads[i]
	head.shardHead, head.size = sh.shardHead, len(sh.slots)
	sh.Unlock()
	head.turn.Add(1)
}
