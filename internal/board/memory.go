package board

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/stores/shm"
)

// records is what a Board knows of traffic. It holds no pointers, so that it can
// lie in memory that the Prefork children share.
type records struct {
	started  atomic.Int64 // Unix microseconds
	requests series

	lockWord    atomic.Uint64 // guards the rest
	mostRefused mostRefused
	latest      latest
	outages     outages
}

// directory has the figures of the Prefork children's limiters.
type directory struct {
	ids     [maxLimiters]atomic.Uint64
	figures [maxLimiters]figures
}

// sharing says whose traffic a Board knows.
type sharing string

const (
	oneProcess  sharing = "process"
	allChildren sharing = "children"
	oneChild    sharing = "child" // memory cannot be shared here
)

type memory struct {
	*records
	shared    shm.Lock
	local     sync.Mutex // so that only one goroutine spins
	sharing   sharing
	directory *directory // nil unless it is shared
}

// made counts this process's Boards. Every Prefork child makes them in the same order.
var made atomic.Int32

func newMemory(prefork bool) *memory {
	m := &memory{sharing: oneProcess}
	if prefork {
		m.sharing = allChildren
		if m.share() != nil { // the page says so
			m.sharing = oneChild
		}
	}
	if m.records == nil {
		m.records = new(records)
	}
	m.started.CompareAndSwap(0, time.Now().UnixMicro())
	m.shared = shm.Lock{Word: &m.lockWord, Patience: lockPatience}
	return m
}

const lockPatience = 100 * time.Millisecond

// tryLock fails if another process has stalled. One that died may have left the records a little wrong.
func (m *memory) tryLock() bool {
	m.local.Lock()
	_, err := m.shared.Acquire(true)
	if err != nil {
		m.local.Unlock()
	}
	return err == nil
}

func (m *memory) unlock() {
	m.shared.Release()
	m.local.Unlock()
}

func (m *memory) share() error {
	region, err := shm.Open(fmt.Sprint("dashboard ", made.Add(1)))
	if err != nil {
		return err
	}
	shared, recordsErr := shm.Map[records](region, 0, 1)
	directories, directoryErr := shm.Map[directory](region, shm.Size[records](1), 1)
	if err := errors.Join(recordsErr, directoryErr); err != nil {
		return err
	}
	m.records, m.directory = &shared[0], &directories[0]
	return nil
}

func (m *memory) figuresOf(id uint64) *figures {
	for i := 0; m.directory != nil && i < maxLimiters; i++ {
		entry := &m.directory.ids[i]
		if entry.CompareAndSwap(0, id) || entry.Load() == id {
			return &m.directory.figures[i]
		}
	}
	return new(figures)
}

// idOf is never 0.
func idOf(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:]) | 1
}
