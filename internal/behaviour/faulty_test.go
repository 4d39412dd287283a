package behaviour

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"
)

// patient is a timeout that a busy test machine does not reach.
const patient = 10 * time.Second

var errRefused = errors.New("connection refused")

// fault stands before each call to a faulty store. Bytes replace a Get's answer.
type fault func(ctx context.Context, key string) ([]byte, error)

func refuses(context.Context, string) ([]byte, error) { return nil, errRefused }
func garbles(context.Context, string) ([]byte, error) { return []byte("not ours"), nil }
func panics(context.Context, string) ([]byte, error)  { panic("driver") }

func hangs(ctx context.Context, _ string) ([]byte, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func slow(context.Context, string) ([]byte, error) {
	time.Sleep(80 * time.Millisecond)
	return nil, nil
}

// faulty is a driver that can be made to fail. Its other methods are nil: the
// limiter must never close or reset a store.
type faulty struct {
	fiber.Storage
	fault atomic.Pointer[fault]
	calls atomic.Int64
	mu    sync.Mutex
	rows  map[string][]byte
	// rowsOf, if it is set, has the rows. f is then one instance's way to them.
	rowsOf *faulty
}

func (f *faulty) set(with fault) { f.fault.Store(&with) }

// heal ends the fault, and lets the three seconds of recovery pass on the fake clock.
func (f *faulty) heal() {
	f.set(nil)
	time.Sleep(3 * time.Second)
	synctest.Wait()
}

func (f *faulty) size() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.rows)
}

func (f *faulty) before(ctx context.Context, key string) ([]byte, error) {
	f.calls.Add(1)
	if with := f.fault.Load(); with != nil && *with != nil {
		return (*with)(ctx, key)
	}
	return nil, nil
}

func (f *faulty) GetWithContext(ctx context.Context, key string) ([]byte, error) {
	if value, err := f.before(ctx, key); value != nil || err != nil {
		return value, err
	}
	f = cmp.Or(f.rowsOf, f)
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.rows[key], nil
}

func (f *faulty) SetWithContext(ctx context.Context, key string, value []byte, _ time.Duration) error {
	if _, err := f.before(ctx, key); err != nil {
		return err
	}
	f = cmp.Or(f.rowsOf, f)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.rows == nil {
		f.rows = map[string][]byte{}
	}
	f.rows[key] = value
	return nil
}
