// Package getset counts in a store that has only Get and Set. That is exact
// within one process, because one key has one call at a time.
package getset

import (
	"context"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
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

func withContext(store Store) contextStore {
	if s, ok := store.(contextStore); ok {
		return s
	}
	return withoutContext{store}
}

// Set is the store's Set, which gives up when ctx ends if the driver can.
func Set(ctx context.Context, store Store, key string, value []byte, ttl time.Duration) error {
	return withContext(store).SetWithContext(ctx, key, value, ttl)
}

// Driver serves all who wait on a key with one Get and one Set, so that the
// wait does not grow with their number.
func Driver(store Store) batch.Driver {
	s := &valuesAsText{contextStore: &missesAsErrors{contextStore: withContext(store)}}
	return batch.Driver{Grouping: batch.ByKey, Calls: 1, Run: func(b *batch.Batch) { run(s, b) }}
}

func run(store contextStore, b *batch.Batch) {
	ctx := b.Context()
	found, err := store.GetWithContext(ctx, b.Key())
	if ctx.Err() != nil {
		err = batch.ErrNotSent
	}
	if err != nil {
		b.Fail(err)
		return
	}
	entries := b.Entries() // with those who came during the Get
	value := batch.Read(found)
	for i := range entries {
		value.Apply(&entries[i])
	}
	if !value.Changed() {
		return
	}
	if !b.Send() {
		b.Fail(batch.ErrNotSent)
		return
	}
	b.Progress()
	if err := store.SetWithContext(ctx, b.Key(), value.Bytes(), value.TTL()); err != nil {
		for i := range entries {
			entries[i].FailWrite(err)
		}
	}
}
