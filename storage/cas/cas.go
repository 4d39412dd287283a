// Package cas makes an exact backend of any store that can compare and swap,
// such as memcached, MongoDB, NATS or etcd.
package cas

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/custom"
	"github.com/limiter/limiter/storage"
)

// Store is a store that can compare and swap. Version is whatever it needs to
// tell that a key has changed: a revision, a token, or the old value.
type Store[Version any] interface {
	// Load returns key's latest value and its version. A missing key is not an
	// error: return no bytes, and a version that Swap knows as "missing".
	Load(ctx context.Context, key string) ([]byte, Version, error)
	// Swap stores value if key still has the version that Load returned, and
	// otherwise returns false. The store may delete the key after ttl, which is
	// whole seconds. Swap must not retry a write that may have taken effect.
	Swap(ctx context.Context, key string, version Version, value []byte, ttl time.Duration) (bool, error)
}

// New returns a Counter for limiter.Config.Counter. All the callers that wait on
// one key share one Load and one Swap. It panics if store is nil.
func New[Version any](store Store[Version]) storage.Counter {
	if store == nil {
		panic("cas: the Store is nil")
	}
	return &custom.Batched{
		Label:  "counter",
		Driver: batch.Driver{Grouping: batch.ByKey, Calls: 1, Run: func(b *batch.Batch) { run(store, b) }},
	}
}

const (
	// freeAttempts do not count against the timeout: to lose a race shows that
	// the store works. The bound is for a Swap that can never succeed.
	freeAttempts = 32
	longestPause = 20 * time.Millisecond
)

func run[Version any](store Store[Version], b *batch.Batch) {
	for attempt := 1; b.Context().Err() == nil; attempt++ {
		start := time.Now()
		if try(store, b, attempt) {
			return
		}
		// A random pause keeps two instances from colliding in step.
		time.Sleep(rand.N(min(time.Since(start)*time.Duration(attempt), longestPause) + time.Millisecond))
	}
	b.Fail(batch.ErrNotSent)
}

// try answers the batch, unless another instance writes the key first.
func try[Version any](store Store[Version], b *batch.Batch, attempt int) (answered bool) {
	found, version, err := store.Load(custom.Context(b), b.Key())
	if b.Context().Err() != nil {
		err = batch.ErrNotSent
	}
	if err != nil {
		b.Fail(err)
		return true
	}
	entries := b.Entries() // with those who came during the Load
	value := batch.Read(found)
	for i := range entries {
		value.Apply(&entries[i])
	}
	if !value.Changed() {
		// A refund or a reset that came during the Load may be for a take that the Load missed.
		return attempt > 1 || !slices.ContainsFunc(entries, func(e batch.Entry) bool { return e.Op.Kind > storage.Peek })
	}
	if !b.Send() {
		b.Fail(batch.ErrNotSent)
		return true
	}
	if attempt <= freeAttempts {
		b.Progress()
	}
	swapped, err := store.Swap(custom.Context(b), b.Key(), version, value.Bytes(), value.TTL())
	if err != nil {
		b.Lose(err) // we cannot read a stranger's errors
	}
	return swapped || err != nil
}
