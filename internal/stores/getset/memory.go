package getset

import (
	"sync"

	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/internal/stores/stored"
	"github.com/limiter/limiter/storage"
)

// The locks are global because several limiters may count one key in one store.
var memoryLocks [256]sync.Mutex

// InMemory applies op in gofiber's memory driver. That driver cannot stall, so a
// lock, which the key's hash picks, does the work of a queue and a timeout.
func InMemory(store Store, key string, hash uint64, op *storage.Op, res *storage.Result) error {
	mu := &memoryLocks[uint8(hash)]
	mu.Lock()
	defer mu.Unlock()
	value, err := store.Get(key)
	if err != nil {
		return err
	}
	found, ours := format.Decode(value)
	if !ours && op.Kind != storage.Reset {
		return storage.ErrForeignValue
	}
	state := storage.State(found).Next(op, res)
	if ours && state == storage.State(found) {
		return nil
	}
	return store.Set(key, format.Encode(format.State(state)), stored.TTL(state, *op))
}
