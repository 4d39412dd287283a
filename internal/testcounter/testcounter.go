// Package testcounter lets the conformance suite reach a store as a limiter does.
package testcounter

import (
	"context"
	"log"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/storage"
)

// On returns a Counter on a gofiber/storage driver.
func On(store getset.Store) storage.Counter { return open(stores.Options{Storage: store}) }

// Around returns a Counter that reaches custom as a limiter would.
func Around(custom storage.Counter) storage.Counter { return open(stores.Options{Custom: custom}) }

// Table returns a Counter on a table in this process.
func Table() storage.Counter { return open(stores.Options{}) }

func open(options stores.Options) storage.Counter {
	options.Name, options.MaxKeys, options.Policy = "conformance", 1000, core.FailClosed
	options.Timeout = 20 * time.Second // which a busy test machine does not reach
	options.Log = &report.Log{Warnf: log.Printf, Infof: log.Printf}
	return counter{stores.Open(options)}
}

type counter struct{ *stores.Store }

func (c counter) Apply(_ context.Context, key string, op storage.Op) (storage.Result, error) {
	step := new(ledger.Step)
	step.Op = op
	c.Address(step, []byte(key))
	if c.Ledger == nil {
		step.Result.Usages = make([]storage.Usage, len(op.Limits)) // the table's shortcuts need them
		c.Table.Answer(step.Local, &step.Op, &step.Record, &step.Result)
	} else {
		c.Ask(step, true)
	}
	step.Result.Found = step.Found
	return step.Result, step.Err
}
