package count

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/custom"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage"
)

// backend is where a limiter counts, and what that place is like.
type backend struct {
	label string       // for events and logs
	store ledger.Store // nil for the private table

	// salt goes into the hash, where that need not be the same in the next run.
	salt string
	// byHash says that the store takes a key's hash, and needs no string.
	byHash bool
	// memory is the store, if it is gofiber's memory driver.
	memory getset.Store
	// inProcess says that no other process counts here, and that it cannot be lost.
	inProcess bool
	// cachesRefusals says that a refused flood is worth keeping from the store.
	cachesRefusals bool
}

// openBackend is the one place that chooses by the kind of store.
func (c *Counter) openBackend() backend {
	if ours, ok := c.Custom.(*custom.Batched); ok {
		return backend{label: ours.Label, store: c.connect(ours, ours.Driver), cachesRefusals: ours.CachesRefusals}
	}
	if c.Custom != nil {
		r := c.connect(c.Custom, custom.Driver(c.Custom))
		if _, increments := c.Custom.(storage.IncrementFunc); increments {
			r.mostCharge = 1
		}
		return backend{label: "counter", store: r}
	}
	if c.Storage == nil {
		return c.openTable()
	}
	exact, mismatch := findAtomic(c.Storage)
	if exact != nil {
		return backend{label: exact.label, store: c.connect(exact.client, exact.driver), cachesRefusals: true}
	}
	name := driverName(c.Storage, "storage")
	if name == "memory" {
		if c.Prefork {
			c.countsAlone("the memory driver is private to each; leave Config.Storage out, or set it to Redis")
		}
		return backend{label: name, store: inMemory(c.Storage, c.KeyPrefix), memory: c.Storage, inProcess: true}
	}
	r := c.connect(c.Storage, getset.Driver(c.Storage))
	c.connection.notAtomic.Warn(c.Log, "%q counts in a %T with Get and Set, so several instances can pass the limit together. %s",
		c.Name, c.Storage, adviceFor(c.Storage, mismatch))
	return backend{label: name, store: r}
}

func (c *Counter) openTable() backend {
	if c.Prefork {
		shared, err := table.NewSharedTable(fmt.Sprint(c.Twin, " ", c.Identity), c.MaxKeys, c.Timeout, func(cause error) {
			announce([]*Counter{c}, cause)
		})
		if err == nil {
			return backend{label: "prefork", store: inSharedTable(shared), byHash: true, salt: fmt.Sprint(shared.Seed())}
		}
		c.countsAlone(fmt.Sprintf("memory cannot be shared here (%q); set Config.Storage to Redis", err))
	}
	return backend{label: "table", inProcess: true}
}

var aloneWarning report.Once

func (c *Counter) countsAlone(why string) {
	aloneWarning.Warn(c.Log, "each Prefork child counts alone and admits the whole limit, because %s", why)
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

// direct is a store that answers on the caller's goroutine.
type direct func(*ledger.Call) (storage.Result, error)

func inMemory(store getset.Store, prefix string) direct {
	return func(call *ledger.Call) (res storage.Result, err error) {
		err = getset.InMemory(store, call.Stored(prefix), call.Hash.Bits(), &call.Op, &res)
		return res, err
	}
}

func inSharedTable(shared *table.Table) direct {
	return func(call *ledger.Call) (res storage.Result, err error) {
		err = shared.Count(call.Hash.Bits(), &call.Op, &res)
		return res, err
	}
}

func (d direct) Apply(_ context.Context, call *ledger.Call) batch.Answer {
	res, err := d(call)
	return batch.Answer{Result: res, Err: err}
}

func (d direct) ApplyAll(ctx context.Context, calls []ledger.Call, answers []batch.Answer) {
	for i := range calls {
		answers[i] = d.Apply(ctx, &calls[i])
	}
}

func (direct) Down(keyhash.Hash) error { return nil }

func (direct) Bulk() (int, int64) { return 64, math.MaxInt64 }
