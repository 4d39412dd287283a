package getset

import (
	"sync"

	"github.com/limiter/limiter/internal/text"
	"github.com/limiter/limiter/storage"
)

// The locks are global because several limiters may count one key in one store.
var memoryLocks [256]sync.Mutex

// InMemory applies op in gofiber's memory driver. That driver cannot stall, so a
// lock, which the key's hash picks, does the work of a queue and a timeout.
// It leaves the key's record in record.
func InMemory(store Store, key string, hash uint64, op *storage.Op, record *storage.Record, res *storage.Result) error {
	mu := &memoryLocks[uint8(hash)]
	mu.Lock()
	defer mu.Unlock()
	value, err := store.Get(key)
	if err != nil {
		return err
	}
	err = record.Decode(storage.StateOf(text.String(value))) // the driver never changes what it has handed out
	if err != nil && op.Kind != storage.Reset {
		return err
	}
	if !record.Apply(op, res) {
		return nil
	}
	return store.Set(key, record.Bytes(), record.TTL(op))
}
