package stores

import (
	"reflect"
	"sync"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/internal/stores/legacy"
	"github.com/limiter/limiter/internal/stores/registry"
	"github.com/limiter/limiter/storage"
)

// connection is what all the limiters on one client or Storage share.
type connection struct {
	*batch.Batcher
	old       *legacy.Store
	notAtomic report.Once

	users registry.List[Store]

	mu         sync.Mutex
	lastLogged time.Time // a failed call
}

var connections registry.Of[connection]

// connect joins the limiters that count through client.
func (s *Store) connect(label string, client any, driver batch.Driver) *remote {
	o := &s.options
	driver.Warn = o.Log.Warn
	conn := new(connection)
	conn.Batcher = batch.New(driver, o.Timeout, func(cause error) { announce(conn.users.Live(), cause) })
	conn.old = legacy.NewStore(conn.Batcher, driver.HasOldKeys)
	if reflect.ValueOf(client).Comparable() {
		conn = connections.Share(client, conn)
	}
	conn.Allow(o.Timeout)
	s.Label, s.connection, s.names = label, conn, new(nameCache)
	old := legacy.Reader{Store: conn.old, Namer: legacy.NewNamer(o.Identity, o.Secret, o.Sliding), Prefix: o.KeyPrefix, Timeout: o.Timeout, Defaults: o.Defaults}
	s.remote = &remote{s, old}
	return s.remote
}

// remote is one limiter's use of a connection.
type remote struct {
	store *Store
	old   legacy.Reader
}

func (r *remote) Apply(step *ledger.Step) {
	if r.prepare(step) {
		r.store.connection.Do(r.store.options.Timeout, &step.Call)
		replay(step)
	}
}

func (r *remote) ApplyAll(steps []*ledger.Step) {
	calls := make([]*batch.Call, 0, len(steps))
	for _, step := range steps {
		if r.prepare(step) {
			calls = append(calls, &step.Call)
		}
	}
	r.store.connection.DoAll(calls, r.store.options.Timeout)
	for _, step := range steps {
		replay(step)
	}
}

// prepare reports whether the step may be sent.
func (r *remote) prepare(step *ledger.Step) bool {
	r.store.keyOf(step)
	if r.old.Gone() || r.store.OnlyIncrements() {
		return true
	}
	step.Answer = r.old.Prepare(step)
	return step.Err == nil
}

// replay works out a step's Result from what the store found.
func replay(step *ledger.Step) {
	if step.Err != nil {
		return
	}
	if err := step.Record.Decode(step.Found); err != nil && step.Op.Kind != storage.Reset {
		step.Op.Shift(-step.Skew)
		step.Op.Repeats, step.Answer = 0, batch.Answer{Err: err}
		return
	}
	step.Record.Apply(&step.Op, &step.Result)
}

func (r *remote) Down(hash keyhash.Hash) error {
	return r.store.connection.Down(func() string { return r.store.storedKey(hash) })
}

func (r *remote) Bulk() int { return r.store.connection.Bulk() }
