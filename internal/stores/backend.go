package stores

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/custom"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/internal/stores/legacy"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage"
)

// openBackend is the one place that chooses by the kind of store. It returns nil for the private table.
func (s *Store) openBackend() ledger.Backend {
	o := &s.options
	if ours, ok := o.Custom.(*custom.Batched); ok {
		if ours.CachesRefusals {
			s.cacheRefusals()
		}
		return s.connect(ours.Label, ours, ours.Driver)
	}
	if _, increments := o.Custom.(storage.IncrementFunc); increments {
		s.increments = legacy.NewNamer(o.Identity, o.Secret, o.Sliding)
	}
	if o.Custom != nil {
		return s.connect("counter", o.Custom, custom.Driver(o.Custom))
	}
	if o.Storage == nil {
		return s.openTable()
	}
	exact, mismatch := findAtomic(o.Storage)
	if exact != nil {
		s.cacheRefusals()
		return s.connect(exact.label, exact.client, exact.driver)
	}
	name := driverName(o.Storage, "storage")
	if name == "memory" {
		return s.openMemory()
	}
	backend := s.connect(name, o.Storage, getset.Driver(o.Storage))
	s.connection.notAtomic.Warn(o.Log, "%q counts in a %T with Get and Set, so several instances can pass the limit together. %s",
		o.Name, o.Storage, adviceFor(o.Storage, mismatch))
	return backend
}

func (s *Store) cacheRefusals() {
	s.refusals = new(refusalCache)
	s.refusals.onlyBlocks.Store(s.options.Refunds)
}

// openMemory gives no Order: that driver cannot be lost, so the ledger need not follow it.
func (s *Store) openMemory() direct {
	if s.options.Prefork {
		s.countsAlone("the memory driver is private to each; leave Config.Storage out, or set it to Redis")
	}
	s.Label, s.names = "memory", new(nameCache)
	return func(step *ledger.Step) {
		err := getset.InMemory(s.options.Storage, s.keyOf(step), step.Hash.Bits(), &step.Op, &step.Record, &step.Result)
		step.Answer = batch.Answer{Err: err}
	}
}

func (s *Store) openTable() ledger.Backend {
	o := &s.options
	s.Label = "table"
	if !o.Prefork {
		return nil
	}
	shared, err := table.NewSharedTable(fmt.Sprint(o.Twin, " ", o.Identity), o.MaxKeys, o.Timeout, func(cause error) {
		announce([]*Store{s}, cause)
	})
	if err != nil {
		s.countsAlone(fmt.Sprintf("memory cannot be shared here (%q); set Config.Storage to Redis", err))
		return nil
	}
	s.Label, s.shared, s.hasher = "prefork", shared, keyhash.NewHasher(o.Identity, fmt.Sprint(o.Secret, shared.Seed()))
	return direct(func(step *ledger.Step) {
		step.Answer = inProcess(step, shared.Apply(step.Hash.Bits(), &step.Op, &step.Record, &step.Result))
	})
}

// inProcess is the answer of a shared table.
func inProcess(step *ledger.Step, err error) batch.Answer {
	if err != nil {
		return batch.Answer{Err: err}
	}
	return batch.Answer{Order: uint64(step.Op.At)}
}

var aloneWarning report.Once

func (s *Store) countsAlone(why string) {
	aloneWarning.Warn(s.options.Log, "each Prefork child counts alone and admits the whole limit, because %s", why)
}

// driverName returns the name of a gofiber/storage driver, such as "sqlite3", or
// otherwise for any other store.
func driverName(store getset.Store, otherwise string) string {
	if t := reflect.TypeOf(store); t.Kind() == reflect.Pointer {
		if path, ok := strings.CutPrefix(t.Elem().PkgPath(), "github.com/gofiber/storage/"); ok {
			name, _, _ := strings.Cut(path, "/")
			return name
		}
	}
	return otherwise
}

// direct is a backend that answers on the caller's goroutine.
type direct func(*ledger.Step)

func (d direct) Apply(step *ledger.Step) { d(step) }

func (d direct) ApplyAll(steps []*ledger.Step) {
	for _, step := range steps {
		d(step)
	}
}

func (direct) Down(keyhash.Hash) error { return nil }

func (direct) Bulk() int { return 64 }
