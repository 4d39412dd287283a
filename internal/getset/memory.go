package getset

import (
	"hash/maphash"
	"sync"

	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/internal/stored"
	"github.com/limiter/limiter/storage"
)

// The locks are global because several limiters may count one key in one store.
var (
	memoryLocks [256]sync.Mutex
	memorySeed  = maphash.MakeSeed()
)

// InMemory applies op in gofiber's memory driver. That driver cannot stall, so
// a lock does the work of a queue and a timeout.
func InMemory(store Store, key string, op *storage.Op) (res storage.Result, err error) {
	mu := &memoryLocks[uint8(maphash.String(memorySeed, key))]
	mu.Lock()
	defer mu.Unlock()
	value, err := store.Get(key)
	if err != nil {
		return res, err
	}
	found, ours := format.Decode(value)
	if !ours && op.Kind != storage.Reset {
		return res, storage.ErrForeignValue
	}
	state := storage.State(found).Next(op, &res)
	if ours && state == storage.State(found) {
		return res, nil
	}
	return res, store.Set(key, format.Encode(format.State(state)), stored.TTL(state, *op))
}
