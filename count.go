package limiter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/internal/breaker"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores"
	"github.com/limiter/limiter/internal/table"
	"github.com/limiter/limiter/storage"
)

// decision is one operation on one key, and what came of it.
type decision struct {
	limiter *Limiter
	hash    keyhash.Hash
	slot    uint64 // the key's hash in the private table
	op      storage.Op
	res     storage.Result
	err     error         // why the store did not answer
	took    time.Duration // in the store, if anyone observes
	scratch []byte
}

// counter is where a limiter counts. Without a store or a shared table it
// counts in local; with one, local follows along and takes over on a failure.
type counter struct {
	hasher        keyhash.Hasher
	name, backend string
	local         *table.Table
	shared        *table.Table
	store         storage.Counter
	refusals      *refusals
	inProcess     bool // no other process counts here, and it cannot be lost

	policy         Policy
	observer       Observer
	foreignWarning sync.Once
}

func (c *counter) open(l *Limiter, name, identity string) {
	c.hasher = keyhash.NewHasher(identity, l.sliding, l.secret)
	c.name, c.backend, c.policy, c.observer = name, "table", l.cfg.OnStorageError, l.cfg.Observer
	c.local = table.NewTable(l.cfg.MaxKeys)
	switch {
	case l.cfg.Counter != nil:
		c.backend, c.store = "counter", breaker.New(stores.WithTimeout(l.cfg.Counter, l.cfg.StorageTimeout), c.storeChanged)
	case l.cfg.Storage != nil:
		c.backend, c.store = stores.Driver(l.cfg.Storage), stores.New(l.cfg.Storage, l.cfg.StorageTimeout)
		if c.inProcess = c.backend == "memory"; !c.inProcess {
			c.store = breaker.New(c.store, c.storeChanged)
		} else if fiber.IsChild() {
			countsAlone("the memory driver is private to each; leave Config.Storage out, or set it to Redis")
		}
		if c.backend == "redis" && !l.refunds {
			c.refusals = new(refusals)
		}
	case fiber.IsChild():
		shared, err := table.NewSharedTable(fmt.Sprint(l.origin.twin, " ", identity), l.cfg.MaxKeys, l.cfg.StorageTimeout, c.storeChanged)
		if err != nil {
			countsAlone(fmt.Sprintf("memory cannot be shared here (%q); set Config.Storage to Redis", err))
		} else {
			c.backend, c.shared = "prefork", shared
		}
	}
	c.inProcess = c.inProcess || c.private()
}

func (c *counter) private() bool { return c.store == nil && c.shared == nil }

var (
	started     = time.Now()
	startedNano = started.UnixNano()
)

// now is the wall clock where others count too. Otherwise it is the monotonic
// clock, which is cheaper to read and never steps.
func (c *counter) now() int64 {
	if c.inProcess {
		return (startedNano + int64(time.Since(started))) / 1e6
	}
	return time.Now().UnixMilli()
}

// prepare hashes key, reads the clock, and fills in d's operation.
func (l *Limiter) prepare(d *decision, kind storage.Kind, key []byte, limit Limit, cost int) {
	window, op := int64((limit.Window+time.Millisecond-1)/time.Millisecond), &d.op
	op.Kind, op.Sliding, op.Max, op.Cost = kind, l.sliding, int64(max(limit.Max, 0)), int64(cost)
	op.Window, op.Now, op.Charged = window, l.counter.now(), 0
	d.slot = l.counter.hasher.Private(key, window)
	if d.hash = keyhash.Short(d.slot); !l.counter.private() {
		d.hash = l.counter.hasher.Shared(key, window, &d.scratch)
	}
}

// count applies d's operation.
func (c *counter) count(ctx context.Context, d *decision) {
	d.err, d.took = nil, 0
	if !c.private() {
		if d.err = c.ask(ctx, d); d.err == nil {
			if c.policy == FailLocal && !c.inProcess {
				c.local.Remember(d.slot, &d.op, &d.res)
			}
			return
		}
		if d.op.Kind == storage.Refund || ctx.Err() != nil {
			return
		}
		if c.policy != FailLocal {
			d.res = storage.Result{}
			return
		}
	}
	c.countLocally(d)
}

func (c *counter) countLocally(d *decision) {
	_ = c.local.Count(d.slot, &d.op, &d.res) // a private table cannot fail
}

// ask puts d's operation to the store or the shared table.
func (c *counter) ask(ctx context.Context, d *decision) error {
	if c.shared != nil {
		return c.storeFailed(c.shared.Count(d.hash.Bits(), &d.op, &d.res))
	}
	era, refused := c.refusals.recall(d)
	if refused {
		return nil
	}
	var start time.Time
	if c.observer != nil {
		start = time.Now()
	}
	res, err := c.store.Apply(ctx, d.hash.Stored(), d.op)
	if c.observer != nil && !errors.Is(err, breaker.ErrDown) {
		d.took = time.Since(start)
	}
	if err == nil {
		d.res = res
	} else if ctx.Err() != nil {
		err = ctx.Err()
	} else {
		err = c.storeFailed(err)
	}
	c.refusals.note(d, era, err == nil)
	return err
}

// judged reports whether d.res holds a count.
func (d *decision) judged() bool {
	return d.err == nil || d.limiter.cfg.OnStorageError == FailLocal
}

func (d *decision) allowed() bool {
	return d.res.Allowed || !d.judged() && d.limiter.cfg.OnStorageError == FailOpen
}
