package stores

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/storage"
)

const (
	shelfTimeout = 2 * time.Second
	// lockLife frees the lock of a process that died. It outlasts a read and a write.
	lockLife  = 3 * shelfTimeout
	lockPause = 40 * time.Millisecond
)

// lockLimit makes a record a lock: whoever is admitted has it, until the record is reset.
var lockLimit = []storage.Limit{{Max: 1, Window: lockLife.Microseconds()}}

// Shelf keeps a dashboard's documents in a Storage. It reads and locks as a limiter
// peeks and takes, so it needs no further command of a store, and is exact wherever
// counting is. Its batches are its own, so that no request waits behind them.
type Shelf struct {
	store  getset.Store
	conn   *batch.Batcher
	prefix func() string
}

// NewShelf does not wait for the store. prefix returns what goes before each key.
func NewShelf(store getset.Store, prefix func() string) *Shelf {
	driver := getset.Driver(store)
	if exact, _ := findAtomic(store); exact != nil { // a limiter logs why there is none
		driver = exact.driver
	}
	return &Shelf{store, batch.New(driver, shelfTimeout, func(error) {}), prefix}
}

func (s *Shelf) call(name string, kind storage.Kind, limits ...storage.Limit) *batch.Call {
	return &batch.Call{Key: s.keyOf(name), Op: storage.Op{Kind: kind, At: clock.Now(), Cost: 1, Limits: limits}}
}

func (s *Shelf) keyOf(name string) string {
	return keyhash.Sum([]byte("dashboard " + name)).Stored(s.prefix())
}

// Read returns a document for each name. One that is missing is empty.
func (s *Shelf) Read(names ...string) ([][]byte, error) {
	calls := make([]*batch.Call, len(names))
	for i, name := range names {
		calls[i] = s.call(name, storage.Peek)
	}
	s.conn.DoAll(calls, shelfTimeout)
	documents := make([][]byte, len(names))
	for i, call := range calls {
		documents[i] = call.Found.Bytes()
	}
	return documents, batch.FirstError(calls)
}

// Write replaces a document.
func (s *Shelf) Write(name string, document []byte, life time.Duration) (err error) {
	defer func() {
		if p := recover(); p != nil { // no recover middleware is above this goroutine
			err = fmt.Errorf("the backend panicked: %v", p)
		}
	}()
	ctx, cancel := clock.WithTimeout(context.Background(), shelfTimeout, batch.ErrTimeout)
	defer cancel()
	return getset.Set(ctx, s.store, s.keyOf(name), document, life)
}

// Update changes a document while no other process can.
func (s *Shelf) Update(name string, change func(old []byte) (document []byte, life time.Duration)) error {
	lock := "lock " + name
	if err := s.acquire(lock); err != nil {
		return err
	}
	old, err := s.Read(name)
	if err != nil {
		return err
	}
	document, life := change(old[0])
	if err := s.Write(name, document, life); err != nil {
		return err // the lock stays, since the write may still be on its way
	}
	s.conn.Do(shelfTimeout, s.call(lock, storage.Reset)) // if this fails, the lock runs out
	return nil
}

func (s *Shelf) acquire(lock string) error {
	for start := time.Now(); time.Since(start) < 2*lockLife; time.Sleep(rand.N(lockPause)) {
		call := s.call(lock, storage.Take, lockLimit...)
		s.conn.Do(shelfTimeout, call)
		if call.Err != nil {
			return call.Err
		}
		if _, result := storage.Apply(call.Found, call.Op); result.Allowed {
			return nil
		}
	}
	return errors.New("other instances kept the dashboard's lock")
}
