// Package stores counts in Redis and in any gofiber/storage driver.
package stores

import (
	"context"
	"hash/maphash"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/storage"
)

// Store is the part of fiber.Storage that counting needs.
type Store interface {
	Get(key string) ([]byte, error)
	Set(key string, value []byte, ttl time.Duration) error
}

type redisStore interface{ Conn() redis.UniversalClient }

// New returns the Counter for a gofiber/storage driver: an atomic script if
// the driver is Redis, and otherwise Get and Set, which is exact within one
// process. A call fails when the store takes longer than timeout.
func New(store Store, timeout time.Duration) storage.Counter {
	switch Driver(store) {
	case "redis":
		if s, ok := store.(redisStore); ok {
			return newRedis(s.Conn(), timeout)
		}
	case "memory":
		return memoryCounter{store}
	}
	return newQueued(store, timeout)
}

// Driver returns the name of store's gofiber/storage driver, such as "redis"
// or "sqlite3", or "storage" for any other Store.
func Driver(store Store) string {
	if _, ok := store.(redisStore); ok {
		return "redis"
	}
	if t := reflect.TypeOf(store); t.Kind() == reflect.Pointer {
		if path, ok := strings.CutPrefix(t.Elem().PkgPath(), "github.com/gofiber/storage/"); ok {
			name, _, _ := strings.Cut(path, "/")
			return name
		}
	}
	return "storage"
}

// maxTTL keeps clear of the year 2106, where the memory driver's clock wraps.
const maxTTL = 20 * 365 * 24 * time.Hour

// update applies ops in order to a stored value, and fills in results. It
// returns what to store in its place, if anything.
func update(stored []byte, ops []storage.Op, results []storage.Result) (value []byte, ttl time.Duration, err error) {
	old, err := decode(stored)
	foreign := err != nil
	if foreign && ops[0].Kind != storage.Reset {
		return nil, 0, err
	}
	state := old
	for i, op := range ops {
		state, results[i] = storage.Apply(state, op)
	}
	if state == old && !foreign {
		return nil, 0, nil
	}
	// The TTL only cleans up. Drivers cut it to seconds and expire up to one early.
	last := ops[len(ops)-1]
	seconds := max(state.Expires(last)-last.Now, 0)/1000 + 3
	return encode(state), min(time.Duration(seconds)*time.Second, maxTTL), nil
}

// memoryCounter counts in gofiber's memory driver. That driver cannot stall,
// so a lock does the work of a queue and a timeout.
type memoryCounter struct{ store Store }

// The locks are global because several limiters may count one key in one store.
var (
	memoryLocks [256]sync.Mutex
	memorySeed  = maphash.MakeSeed()
)

func (m memoryCounter) Apply(_ context.Context, key string, op storage.Op) (storage.Result, error) {
	mu := &memoryLocks[uint8(maphash.String(memorySeed, key))]
	mu.Lock()
	defer mu.Unlock()
	stored, err := m.store.Get(key)
	if err != nil {
		return storage.Result{}, err
	}
	var res [1]storage.Result
	value, ttl, err := update(stored, []storage.Op{op}, res[:])
	if value != nil {
		err = m.store.Set(key, value, ttl)
	}
	return res[0], err
}

func encode(s storage.State) []byte { return format.Encode(format.State(s)) }

func decode(b []byte) (storage.State, error) {
	s, ours := format.Decode(b)
	if !ours {
		return storage.State{}, storage.ErrForeignValue
	}
	return storage.State(s), nil
}
