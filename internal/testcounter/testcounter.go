// Package testcounter lets the conformance suite reach a store as a limiter does.
package testcounter

import (
	"context"
	"log"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/storage"
)

// On returns a Counter on a gofiber/storage driver.
func On(store getset.Store) storage.Counter { return open(count.Options{Storage: store}) }

// Around returns a Counter that reaches custom as a limiter would.
func Around(custom storage.Counter) storage.Counter { return open(count.Options{Custom: custom}) }

func open(options count.Options) storage.Counter {
	options.Name, options.MaxKeys, options.Policy = "conformance", 1000, core.FailClosed
	options.Timeout = 20 * time.Second // which a busy test machine does not reach
	options.Log = &report.Log{Warnf: log.Printf, Infof: log.Printf}
	return counter{count.Open(options)}
}

type counter struct{ *count.Counter }

func (c counter) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	d := new(count.Decision)
	c.Prepare(d, storage.Peek, []byte(key), make([]limits.Rule, 1), 0) // as a peek, nothing is cached or renewed
	d.Parts[0].Op = op
	c.Count(ctx, d)
	return d.Parts[0].Result, d.Err
}
