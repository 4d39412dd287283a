// Package count decides whether a key is within its limits. It asks the backend,
// and follows the limiter's policy when that fails. It knows nothing of HTTP.
package count

import (
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/internal/stores/table"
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

	// Guard is the rule under which blocks are kept, or nil if there can be none.
	Guard   *limits.Rule
	Lockout []time.Duration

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
	names      *nameCache
	leases     leases
	// mayBlock says that a key could be blocked. In a private table we know.
	mayBlock atomic.Bool
	// busy counts, for some keys together, the takes under several limits that are under way.
	busy [256]atomic.Int32

	foreignWarning, unsupportedWarning report.Once
}

// Open returns a Counter. It does not wait for the store.
func Open(options Options) *Counter {
	c := &Counter{Options: options, table: table.NewTable(options.MaxKeys)}
	c.backend = c.openBackend()
	c.hasher = keyhash.NewHasher(c.Identity, c.Sliding, c.Secret+c.salt)
	c.mayBlock.Store(c.Guard != nil && (c.store != nil || c.Lockout != nil))
	if c.store != nil {
		c.ledger = ledger.New(c.store, c.table, c.MaxKeys)
	}
	if c.store != nil && !c.byHash {
		c.names = new(nameCache)
	}
	if c.cachesRefusals {
		c.refusals = new(refusalCache)
		c.refusals.onlyBlocks.Store(c.Refunds)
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
