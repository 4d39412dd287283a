// Package count decides whether a key is within its limit. It asks the backend,
// and follows the limiter's policy when that fails. It knows nothing of HTTP.
package count

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/breaker"
	"github.com/limiter/limiter/internal/getset"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/ledger"
	"github.com/limiter/limiter/internal/limits"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/table"
	"github.com/limiter/limiter/storage"
)

// Options says what a Counter counts, and where.
type Options struct {
	Name     string // for events and logs
	Identity string // goes into the stored keys
	Secret   string
	Sliding  bool
	Refunds  bool // hits are given back often
	DryRun   bool

	Storage   getset.Store
	Custom    storage.Counter
	KeyPrefix string
	Prefork   bool // this process is a Prefork child
	Twin      int  // how many limiters of this Identity the child made before
	MaxKeys   int
	Policy    core.Policy
	Timeout   time.Duration

	Log      *report.Log
	Observer *report.Observer
}

// Counter is the counts of one limiter.
type Counter struct {
	Options
	backend
	hasher     keyhash.Hasher
	table      *table.Table   // the counts, or with a store the ledger's views
	ledger     *ledger.Ledger // nil without a store
	connection *connection    // nil unless the store is remote
	refusals   *refusalCache

	foreignWarning report.Once
}

// Open returns a Counter. It does not wait for the store.
func Open(options Options) *Counter {
	c := &Counter{Options: options, table: table.NewTable(options.MaxKeys)}
	c.backend = c.openBackend()
	c.hasher = keyhash.NewHasher(c.Identity, c.Sliding, c.Secret+c.salt)
	if c.store != nil {
		c.ledger = ledger.New(c.store, c.table, c.MaxKeys)
	}
	if c.cachesRefusals && !c.Refunds {
		c.refusals = new(refusalCache)
	}
	if c.connection != nil {
		c.connection.join(c)
	}
	return c
}

// Backend says where the Counter counts, as events do.
func (c *Counter) Backend() string { return c.label }

var (
	started     = time.Now()
	startedNano = started.UnixNano()
)

// Now returns Unix milliseconds: from the wall clock where others count too, and
// otherwise from the monotonic clock, which is cheaper to read and never steps.
func (c *Counter) Now() int64 {
	if c.inProcess {
		return (startedNano + int64(time.Since(started))) / 1e6
	}
	return time.Now().UnixMilli()
}

// Prepare hashes key, reads the clock, and fills in d's operation.
func (c *Counter) Prepare(d *Decision, kind storage.Kind, key []byte, rule *limits.Rule, cost int) {
	d.Op = rule.Op
	d.Op.Kind, d.Op.Cost, d.Op.Now = kind, int64(cost), c.Now()
	d.Slot = c.hasher.Private(key, rule.Counter)
	if c.store == nil {
		d.Hash = keyhash.Short(d.Slot)
	} else {
		d.Hash = c.hasher.Shared(key, rule.Counter, &d.scratch)
	}
}

// Again prepares d for another operation on the key and limit of earlier.
func (c *Counter) Again(d, earlier *Decision, kind storage.Kind) {
	d.Call, d.Slot = earlier.Call, earlier.Slot
	d.Op.Kind, d.Op.Cost, d.Op.Now = kind, 1, c.Now()
}

// Count applies d's operation, and gives d its outcome. If ctx ends first, d has
// only that error.
func (c *Counter) Count(ctx context.Context, d *Decision) {
	d.Source, d.Err, d.Took = FromStore, nil, 0
	if c.store == nil {
		_ = c.table.Count(d.Slot, &d.Op, &d.Result) // a private table cannot fail
	} else {
		d.Err = c.ask(ctx, d)
	}
	if d.Err != nil {
		c.withoutStore(ctx, d)
		return
	}
	c.conclude(d, d.Result.Allowed, core.Refused)
}

// conclude is the one place that gives a Decision its outcome.
func (c *Counter) conclude(d *Decision, allowed bool, otherwise core.Outcome) {
	d.held, d.refunded = 0, false
	switch {
	case allowed:
		d.Outcome = core.Admitted
		if d.Op.Kind == storage.Take {
			d.held = d.Op.Cost
		}
	case c.DryRun:
		d.Outcome = core.WouldRefuse
	default:
		d.Outcome = otherwise
	}
}

// ask puts d's operation to the store.
func (c *Counter) ask(ctx context.Context, d *Decision) error {
	generation, refused := c.refusals.recall(d)
	if refused {
		return nil
	}
	var start time.Time
	timed := c.Observer != nil && c.connection != nil
	if timed {
		start = time.Now()
	}
	answer := c.ledger.Ask(ctx, &d.Hit)
	if timed && !errors.Is(answer.Err, breaker.ErrDown) {
		d.Took = time.Since(start)
	}
	c.refusals.note(d, generation, answer.Err == nil)
	if answer.Err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if answer.Err != nil {
		c.reportFailure(&answer)
	}
	return answer.Err
}

// withoutStore follows the policy.
func (c *Counter) withoutStore(ctx context.Context, d *Decision) {
	_, d.Result = storage.Apply(storage.State{}, d.Op)
	switch {
	case ctx.Err() != nil:
		d.Source, d.Err = FromNowhere, ctx.Err()
		c.conclude(d, false, core.Unavailable)
	case c.Policy == core.FailLocal || !d.Result.Allowed: // what can never fit needs no store to refuse
		c.ledger.Judge(&d.Hit, false)
		d.Source = FromFallback
		c.conclude(d, d.Result.Allowed, core.Refused)
	default:
		open := c.Policy == core.FailOpen
		if open {
			c.ledger.Judge(&d.Hit, true)
		}
		d.Source, d.Result = FromNowhere, storage.Result{}
		c.conclude(d, open, core.Unavailable)
	}
}

// Refund gives d's cost back to the window that was charged. A refund that the
// store misses is paid later. With shows, d gets the new figures.
func (c *Counter) Refund(d *Decision, shows bool) {
	cost := atomic.SwapInt64(&d.held, 0)
	if cost == 0 {
		return
	}
	if d.later == nil {
		d.later = new(Decision)
	}
	refund := d.later
	refund.Hit = d.Refund(cost, c.Now())
	switch {
	case c.store == nil:
		_ = c.table.Count(refund.Slot, &refund.Op, &refund.Result)
	case d.Source != FromStore || c.ask(context.Background(), refund) != nil:
		c.ledger.Judge(&refund.Hit, false)
	}
	if shows {
		d.show(refund)
		d.refunded = true
	}
}
