package custom

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/storage"
)

// directTimeout is how long the store has to answer a call that no limiter made.
const directTimeout = 10 * time.Second

// Batched lets one of our own drivers be a Config.Counter. A limiter takes the
// Driver out, and does not call Apply.
type Batched struct {
	Label  string
	Driver batch.Driver
	// CachesRefusals says that a refused flood is worth keeping from the store.
	CachesRefusals bool

	start   sync.Once
	batcher *batch.Batcher
}

// Apply implements [storage.Counter].
func (c *Batched) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	if err := ctx.Err(); err != nil {
		return storage.Result{}, err
	}
	c.start.Do(func() { c.batcher = batch.New(c.Driver, directTimeout, func(error) {}) })
	call := &batch.Call{Key: key, Op: op}
	call.Op.Limits, call.Op.Lockout, call.Op.Changes = slices.Clone(op.Limits), slices.Clone(op.Lockout), slices.Clone(op.Changes)
	call.Op.Thresholds = slices.Clone(op.Thresholds)
	c.batcher.Do(directTimeout, call)
	if call.Err != nil {
		return storage.Result{}, call.Err
	}
	_, res := storage.Apply(call.Found, call.Op)
	if op.Kind == storage.Reset {
		return res, nil
	}
	return res, new(storage.Record).Decode(call.Found)
}
