// Package stores is where a limiter counts. It chooses the backend, asks it, and
// reports its faults. The packages below it are the backends and their parts.
package stores

import (
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/internal/stores/legacy"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/internal/watch"
	"github.com/limiter/limiter/storage"
)

// Options says whose Store it is, and where.
type Options struct {
	Name     string // for events and logs
	Identity string // goes into the stored keys
	Secret   string
	Refunds  bool // takes are given back often

	// Format 1's keys depend on these.
	Sliding  bool
	Defaults []storage.Limit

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
	// Paid is told of each payment of a debt that passes a threshold.
	Paid func(*ledger.Step)
}

// Store is the records of one limiter.
type Store struct {
	// Table has the records, or where there is a Ledger its views.
	Table *table.Table
	// Ledger is nil for the private table, which cannot fail.
	Ledger *ledger.Ledger
	// Label names the backend in events and logs.
	Label string

	options    Options
	hasher     keyhash.Hasher
	names      *nameCache    // nil unless the backend takes strings
	increments *legacy.Namer // for an IncrementFunc, which can only keep a key for each limit
	connection *connection   // nil unless the backend is remote
	remote     *remote
	shared     *table.Table  // nil unless the backend is Prefork's
	refusals   *refusalCache // nil unless a flood is worth keeping from the backend

	foreignWarning, unsupportedWarning report.Once
}

// Open returns a Store. It does not wait for the backend.
func Open(options Options) *Store {
	s := &Store{options: options, Table: table.NewTable(options.MaxKeys)}
	s.hasher = keyhash.NewHasher(options.Identity, options.Secret)
	if backend := s.openBackend(); backend != nil {
		s.Ledger = ledger.New(backend, s.Table, options.MaxKeys, options.Paid)
	}
	if s.connection != nil {
		s.connection.users.Add(s)
	}
	return s
}

// Remote reports whether a step can take long, and outlast its caller.
func (s *Store) Remote() bool { return s.connection != nil }

// OnlyIncrements reports whether the backend is an IncrementFunc.
func (s *Store) OnlyIncrements() bool { return s.increments != nil }

// Address gives a step its key. It must have its Op.
func (s *Store) Address(step *ledger.Step, key []byte) {
	step.Local = s.hasher.Private(key)
	step.Hash = keyhash.Short(step.Local)
	if s.Ledger != nil {
		s.name(step, key)
	}
}

// Ask puts a step to the backend, which has a Ledger. Unless fresh is set, a refusal can be up to a second old.
func (s *Store) Ask(step *ledger.Step, fresh bool) {
	if s.refusals == nil {
		s.Ledger.Ask(step)
	} else if fresh || step.Op.Kind != storage.Take || !s.refusals.recall(step) {
		version := s.refusals.version(step)
		s.Ledger.Ask(step)
		s.refusals.note(step, version, fresh)
	}
	if step.Err != nil {
		s.reportFailure(step)
	}
}

// Describe says where the records are, and whether that place is down now.
func (s *Store) Describe() watch.Store {
	if s.connection == nil {
		return watch.Store{ID: s.Label, Backend: s.Label}
	}
	return watch.Store{ID: s.connection, Backend: s.Label, Remote: true, Down: s.connection.AnyDown()}
}
