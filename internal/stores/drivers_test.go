package stores_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/memory/v2"

	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/testdata/pgxpool"
	"github.com/limiter/limiter/internal/stores/testdata/rueidis"
	"github.com/limiter/limiter/internal/testcounter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/storagetest"
)

func inMemory(t *testing.T) getset.Store {
	store := memory.New()
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func take(t *testing.T, counter storage.Counter, key string) (remaining int64, err error) {
	res, err := counter.Apply(t.Context(), key, storage.Op{Cost: 1, Limits: []storage.Limit{{Max: 5, Window: 60e6}}, At: time.Now().UnixMicro()})
	if err != nil {
		return 0, err
	}
	return res.Usages[0].Remaining, nil
}

func wantRemaining(t *testing.T, counter storage.Counter, key string, want int64) {
	t.Helper()
	if got, err := take(t, counter, key); got != want || err != nil {
		t.Fatalf("%s: got %d remaining, %v; want %d", key, got, err, want)
	}
}

// missIsError answers a missing key with an error, and can fail some reads.
type missIsError struct {
	getset.Store
	miss     func(key string) error
	failures atomic.Int64
}

var errBucket = errors.New("the specified bucket does not exist")

func (s *missIsError) Get(key string) ([]byte, error) {
	if s.failures.Add(-1) >= 0 {
		return nil, errBucket
	}
	value, err := s.Store.Get(key)
	if value == nil {
		return nil, s.miss(key)
	}
	return value, err
}

func TestAMissingKeyAsAnError(t *testing.T) {
	for name, miss := range map[string]func(string) error{
		"Minio":   func(string) error { return errors.New("The specified key does not exist") },
		"Azure":   func(string) error { return fmt.Errorf("ERROR CODE: BlobNotFound, at %v", time.Now()) },
		"Unknown": func(key string) error { return fmt.Errorf("nothing under %s", key) },
	} {
		t.Run(name, func(t *testing.T) {
			store := &missIsError{Store: inMemory(t), miss: miss}
			counter := testcounter.On(store)
			storagetest.Run(t, counter)
			wantRemaining(t, counter, "k", 4)

			// Another instance has yet to learn the wording.
			for _, failures := range []int64{1, 2, 1000} {
				other := &missIsError{Store: store.Store, miss: miss}
				other.failures.Store(failures)
				if _, err := take(t, testcounter.On(other), "k"); !errors.Is(err, errBucket) {
					t.Errorf("%d failed reads gave %v, want the driver's error", failures, err)
				}
			}
			wantRemaining(t, counter, "k", 3)
		})
	}
}

// asJSON carries a value as a JSON string, as the arangodb driver does.
type asJSON struct{ getset.Store }

func (s *asJSON) Get(key string) ([]byte, error) {
	document, err := s.Store.Get(key)
	if document == nil {
		return nil, err
	}
	var text string
	err = json.Unmarshal(document, &text)
	return []byte(text), err
}

func (s *asJSON) Set(key string, value []byte, ttl time.Duration) error {
	document, err := json.Marshal(string(value))
	if err != nil {
		return err
	}
	return s.Store.Set(key, document, ttl)
}

func TestValuesAsJSONText(t *testing.T) {
	documents := inMemory(t)
	counter := testcounter.On(&asJSON{documents})
	for want := int64(4); want > 1; want-- {
		wantRemaining(t, counter, "a", want)
		wantRemaining(t, counter, "b", want)
	}
	restarted := testcounter.On(&asJSON{documents})
	wantRemaining(t, restarted, "a", 1)
	storagetest.Run(t, testcounter.On(&asJSON{documents}))
}

type wrapper struct{ fiber.Storage }

type unwrapper struct{ fiber.Storage }

func (u unwrapper) Unwrap() fiber.Storage { return u.Storage }

type circular struct{ getset.Store }

func (c *circular) Unwrap() getset.Store { return c }

type withConn[Client any] struct {
	getset.Store
	client Client
}

func (w withConn[Client]) Conn() Client { return w.client }

func TestWhatIsSaidAtStartUp(t *testing.T) {
	redis := testserver.Storage(t, testserver.StartRedis(t).Addr)
	for name, c := range map[string]struct {
		store        getset.Store
		backend, log string
	}{
		"Redis":        {redis, "redis", ""},
		"Memory":       {inMemory(t), "memory", ""},
		"Unwrapped":    {unwrapper{unwrapper{redis}}, "redis", ""},
		"Wrapped":      {wrapper{redis}, "storage", "Unwrap() fiber.Storage"},
		"Circular":     {&circular{inMemory(t)}, "storage", "postgres, mysql and sqlite3"},
		"NilClient":    {withConn[*pgxpool.Pool]{inMemory(t), nil}, "storage", "pass the limit together"},
		"OtherPgx":     {withConn[*pgxpool.Pool]{inMemory(t), new(pgxpool.Pool)}, "storage", "lacks the methods of pgx"},
		"OtherRueidis": {withConn[*rueidis.Client]{inMemory(t), new(rueidis.Client)}, "storage", "lacks the methods of rueidis"},
	} {
		t.Run(name, func(t *testing.T) {
			var lines []string
			log := &report.Log{Warnf: func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }}
			options := stores.Options{Name: "api", Storage: c.store, MaxKeys: 10, Timeout: time.Second, Log: log}
			for _, counter := range []*stores.Store{stores.Open(options), stores.Open(options)} {
				if counter.Label != c.backend {
					t.Errorf("the backend is %q, want %q", counter.Label, c.backend)
				}
			}
			if len(lines) != min(len(c.log), 1) || !strings.Contains(strings.Join(lines, ""), c.log) {
				t.Errorf("logged %q, want %q", lines, c.log)
			}
			wantRemaining(t, testcounter.On(c.store), name, 4)
		})
	}
}
