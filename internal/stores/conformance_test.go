package stores_test

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/storage/memory/v2"

	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/testcounter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/storagetest"
)

func twoOn(store getset.Store) []storage.Counter {
	return []storage.Counter{testcounter.On(store), testcounter.On(store)}
}

func TestMemoryDriver(t *testing.T) {
	store := memory.New()
	defer store.Close()
	storagetest.Run(t, twoOn(store)...)
	t.Run("Wrapped", func(t *testing.T) { storagetest.Run(t, twoOn(struct{ *memory.Storage }{store})...) })
}

func TestRedis(t *testing.T) {
	for name, args := range map[string][]string{
		"Plain":             nil,
		"RefusesTimeScript": {"--rename-command", "TIME", "", "--rename-command", "SCRIPT", ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := testserver.StartRedis(t, args...)
			var instances []storage.Counter
			for range 4 {
				instances = append(instances, testcounter.On(testserver.Storage(t, server.Addr)))
			}
			storagetest.Run(t, instances...)
		})
	}
}

// quirky is a driver without contexts that keeps the bytes it is handed, hands
// out its own, takes only short plain keys, and treats TTLs as told.
type quirky struct {
	t    *testing.T
	life func(ttl time.Duration) time.Duration

	mu   sync.Mutex
	rows map[string]row
}

type row struct {
	value, asGiven []byte
	expires        time.Time
}

var plainKey = regexp.MustCompile(`^[a-z0-9_]{1,64}$`)

func (q *quirky) Get(key string) ([]byte, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.rows[key]
	if !bytes.Equal(r.value, r.asGiven) {
		q.t.Errorf("the bytes of %s changed after Set, want them left alone", key)
	}
	if !time.Now().Before(r.expires) {
		return nil, nil
	}
	return r.value, nil
}

func (q *quirky) Set(key string, value []byte, ttl time.Duration) error {
	if !plainKey.MatchString(key) || ttl < time.Second || ttl%time.Second != 0 {
		return fmt.Errorf("key %q with TTL %v", key, ttl)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.rows[key] = row{value, bytes.Clone(value), time.Now().Add(q.life(ttl))}
	return nil
}

func TestDriverQuirks(t *testing.T) {
	for name, life := range map[string]func(time.Duration) time.Duration{
		"ExpiresEarly": func(ttl time.Duration) time.Duration { return ttl - 1900*time.Millisecond },
		"IgnoresTTL":   func(time.Duration) time.Duration { return 1000 * time.Hour },
	} {
		t.Run(name, func(t *testing.T) {
			storagetest.Run(t, twoOn(&quirky{t: t, life: life, rows: map[string]row{}})...)
			synctest.Test(t, func(t *testing.T) {
				store := &quirky{t: t, life: life, rows: map[string]row{}}
				counter := testcounter.On(store)
				for i := range 12 {
					op := storage.Op{Cost: 1, Limits: []storage.Limit{{Max: 1, Window: 1_900_000}}, At: time.Now().UnixMicro()}
					if res, err := counter.Apply(context.Background(), "key", op); err != nil || res.Allowed != (i%2 == 0) {
						t.Fatalf("request %d: %+v, %v; want every other request admitted", i, res, err)
					}
					time.Sleep([]time.Duration{1899, 1}[i%2] * time.Millisecond)
				}
				if len(store.rows) != 1 {
					t.Errorf("%d rows for one key, want 1", len(store.rows))
				}
			})
		})
	}
}

type mapCounter struct {
	mu     sync.Mutex
	states map[string]storage.State
}

func (m *mapCounter) Apply(_ context.Context, key string, op storage.Op) (res storage.Result, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.states[key], res = storage.Apply(m.states[key], op)
	return res, nil
}

func TestCustomCounter(t *testing.T) {
	shared := &mapCounter{states: map[string]storage.State{}}
	storagetest.Run(t, testcounter.Around(shared), testcounter.Around(&struct{ *mapCounter }{shared}))
}
