package fleet

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/shm"
)

// cells is room for each report, the roster and the blocks.
const cells = mostInstances + 2

// sharedCells lies in shared memory, which is taken only where it is written.
type sharedCells struct {
	lock   atomic.Uint64
	labels [cells]label
	bytes  [cells][largest]byte
}

type label struct {
	name    keyhash.Hash
	size    int
	expires int64
}

// preforkShelf is the Shelf of Prefork children that have no store.
type preforkShelf struct {
	*sharedCells
	local  sync.Mutex // so that only one goroutine spins
	shared shm.Lock
}

// PreforkShelf returns the Shelf that this process's siblings know by the same number.
func PreforkShelf(number int32) (Shelf, error) {
	region, err := shm.Open(fmt.Sprint("dashboard ", number))
	if err != nil {
		return nil, err
	}
	mapped, err := shm.Map[sharedCells](region, 0, 1)
	if err != nil {
		return nil, err
	}
	return &preforkShelf{sharedCells: &mapped[0], shared: shm.Lock{Word: &mapped[0].lock, Patience: time.Second}}, nil
}

func (s *preforkShelf) locked(use func() error) error {
	s.local.Lock()
	defer s.local.Unlock()
	if _, err := s.shared.Acquire(true); err != nil {
		return err
	}
	defer s.shared.Release()
	return use()
}

func (s *preforkShelf) Read(names ...string) (documents [][]byte, err error) {
	err = s.locked(func() error {
		for _, name := range names {
			documents = append(documents, s.get(keyhash.Sum([]byte(name))))
		}
		return nil
	})
	return documents, err
}

func (s *preforkShelf) Write(name string, document []byte, life time.Duration) error {
	return s.Update(name, func([]byte) ([]byte, time.Duration) { return document, life })
}

func (s *preforkShelf) Update(name string, change func([]byte) ([]byte, time.Duration)) error {
	return s.locked(func() error {
		hash, now := keyhash.Sum([]byte(name)), time.Now().UnixMilli()
		document, life := change(s.get(hash))
		i := s.find(hash)
		if i < 0 {
			i = slices.IndexFunc(s.labels[:], func(l label) bool { return l.expires <= now })
		}
		if i < 0 {
			return errors.New("the shared memory is full")
		}
		s.labels[i] = label{hash, copy(s.bytes[i][:], document), now + life.Milliseconds()}
		return nil
	})
}

func (s *preforkShelf) find(name keyhash.Hash) int {
	return slices.IndexFunc(s.labels[:], func(l label) bool { return l.name == name })
}

func (s *preforkShelf) get(name keyhash.Hash) []byte {
	i := s.find(name)
	if i < 0 || s.labels[i].expires <= time.Now().UnixMilli() {
		return nil
	}
	return slices.Clone(s.bytes[i][:s.labels[i].size])
}
