package stores

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/limiter/limiter/storage"
)

type contextStore interface {
	GetWithContext(ctx context.Context, key string) ([]byte, error)
	SetWithContext(ctx context.Context, key string, value []byte, ttl time.Duration) error
}

type withoutContext struct{ Store }

func (s *withoutContext) GetWithContext(_ context.Context, key string) ([]byte, error) {
	return s.Get(key)
}

func (s *withoutContext) SetWithContext(_ context.Context, key string, value []byte, ttl time.Duration) error {
	return s.Set(key, value, ttl)
}

// queued counts in a store that has only Get and Set. Each busy key has a queue
// and a goroutine, and all who wait in the queue share one Get and one Set, so
// the wait does not grow with their number. The goroutine lets them leave at
// the timeout even if the driver ignores its context.
type queued struct {
	store   contextStore
	owner   Store // comparable
	timeout time.Duration
}

// queues is global because several limiters may count one key in one store.
var queues = struct {
	sync.Mutex
	byKey map[queueID]*queue
}{byKey: map[queueID]*queue{}}

type queueID struct {
	owner Store
	key   string
}

type queue struct {
	waiting *round
	stalled chan struct{} // closed once a round has outlasted the timeout
}

type round struct {
	ops     []storage.Op
	results []storage.Result
	err     error
	done    chan struct{}
}

func newQueued(store Store, timeout time.Duration) *queued {
	plain := &withoutContext{store}
	c := &queued{store: plain, owner: plain, timeout: timeout}
	if s, ok := store.(contextStore); ok {
		c.store = s
	}
	if reflect.ValueOf(store).Comparable() {
		c.owner = store
	}
	return c
}

func (c *queued) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	id := queueID{c.owner, key}
	queues.Lock()
	q := queues.byKey[id]
	if q == nil {
		q = &queue{stalled: make(chan struct{})}
		queues.byKey[id] = q
		go c.serve(id, q)
	}
	select {
	case <-q.stalled:
		queues.Unlock()
		return storage.Result{}, errTimeout
	default:
	}
	if q.waiting == nil {
		q.waiting = &round{done: make(chan struct{})}
	}
	r, i := q.waiting, len(q.waiting.ops)
	r.ops = append(r.ops, op)
	queues.Unlock()

	select {
	case <-r.done:
		return r.results[i], r.err
	case <-q.stalled:
		return storage.Result{}, errTimeout
	case <-ctx.Done():
		return storage.Result{}, ctx.Err()
	}
}

func (c *queued) serve(id queueID, q *queue) {
	for more := true; more; {
		ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
		inTime := context.AfterFunc(ctx, func() { close(q.stalled) })

		var stored []byte
		err := unpanic(func() (err error) {
			stored, err = c.store.GetWithContext(ctx, id.key)
			return err
		})
		queues.Lock()
		r := q.waiting // with those who came during the Get
		q.waiting = nil
		queues.Unlock()
		r.results = make([]storage.Result, len(r.ops))
		if r.err = err; err == nil {
			r.err = unpanic(func() error { return c.write(ctx, id.key, stored, r) })
		}

		more = inTime()
		cancel()
		queues.Lock()
		if more = more && q.waiting != nil; !more {
			delete(queues.byKey, id)
		}
		queues.Unlock()
		close(r.done)
	}
}

func (c *queued) write(ctx context.Context, key string, stored []byte, r *round) error {
	if ctx.Err() != nil {
		return errTimeout
	}
	value, ttl, err := update(stored, r.ops, r.results)
	if value == nil {
		return err
	}
	return c.store.SetWithContext(ctx, key, value, ttl)
}
