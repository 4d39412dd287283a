// Package getset counts in a store that has only Get and Set. That is exact
// within one process, because one key has one call at a time.
package getset

import (
	"context"
	"time"

	"github.com/limiter/limiter/internal/batch"
	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/storage"
)

// Store is the part of fiber.Storage that counting needs.
type Store interface {
	Get(key string) ([]byte, error)
	Set(key string, value []byte, ttl time.Duration) error
}

type contextStore interface {
	GetWithContext(ctx context.Context, key string) ([]byte, error)
	SetWithContext(ctx context.Context, key string, value []byte, ttl time.Duration) error
}

type withoutContext struct{ Store }

func (s withoutContext) GetWithContext(_ context.Context, key string) ([]byte, error) {
	return s.Get(key)
}

func (s withoutContext) SetWithContext(_ context.Context, key string, value []byte, ttl time.Duration) error {
	return s.Set(key, value, ttl)
}

// Driver serves all who wait on a key with one Get and one Set, so that the
// wait does not grow with their number.
func Driver(store Store) batch.Driver {
	s, ok := store.(contextStore)
	if !ok {
		s = withoutContext{store}
	}
	return batch.Driver{Grouping: batch.ByKey, Calls: 1, Run: func(b *batch.Batch) { run(s, b) }}
}

func run(store contextStore, b *batch.Batch) {
	ctx := b.Context()
	stored, err := store.GetWithContext(ctx, b.Key())
	if ctx.Err() != nil {
		err = batch.ErrNotSent
	}
	if err != nil {
		b.Fail(err)
		return
	}
	entries := b.Entries() // with those who came during the Get
	found, ours := format.Decode(stored)
	state := storage.State(found)
	foreign := !ours
	for i := range entries {
		e := &entries[i]
		foreign = foreign && e.Op.Kind != storage.Reset
		if foreign {
			e.Fail(storage.ErrForeignValue)
		} else {
			state = e.Apply(state)
		}
	}
	if foreign || ours && state == storage.State(found) {
		return
	}
	b.Progress()
	err = store.SetWithContext(ctx, b.Key(), format.Encode(format.State(state)), ttl(state, entries[len(entries)-1].Op))
	for i := 0; err != nil && i < len(entries); i++ {
		entries[i].Fail(err)
		entries[i].FailWrite(err)
	}
}

// maxTTL keeps clear of the year 2106, where the memory driver's clock wraps.
const maxTTL = 20 * 365 * 24 * time.Hour

// ttl only cleans up. Drivers cut it to seconds, and expire up to two early.
func ttl(state storage.State, op storage.Op) time.Duration {
	seconds := (max(state.Expires(op)-op.Now, 0)+999)/1000 + 2
	return min(time.Duration(seconds)*time.Second, maxTTL)
}
