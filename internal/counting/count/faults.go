package count

import (
	"errors"
	"fmt"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/storage"
)

// failureLogPause keeps failed calls that never become an outage from filling the log.
const failureLogPause = time.Minute

var meanwhile = map[core.Policy]string{
	core.FailLocal:  "counts in this process",
	core.FailOpen:   "admits every request",
	core.FailClosed: "answers 503",
}

// announce logs an outage, or with a nil cause its end, once for all the
// limiters on a store, and tells the Observer of each.
func announce(counters []*Counter, cause error) {
	if len(counters) == 0 {
		return
	}
	first, others := counters[0], ""
	if n := len(counters) - 1; n > 0 {
		others = fmt.Sprintf(" (like %d more on that store)", n)
	}
	kind := core.StorageDown
	if cause == nil {
		kind = core.StorageRecovered
		first.Log.Info("%q%s has its store (%s) back, and counts there again", first.Name, others, first.label)
	} else {
		first.Log.Warn("%q%s lost its store (%s), and %s until it is back: %q", first.Name, others, first.label, meanwhile[first.Policy], cause)
	}
	for _, c := range counters {
		c.tell(kind, cause)
	}
}

// reportFailure reports a failed call once, however many requests waited on it.
func (c *Counter) reportFailure(answer *batch.Answer, kind storage.Kind) {
	unsupported := errors.Is(answer.Err, errors.ErrUnsupported)
	if unsupported && kind == storage.Take {
		c.unsupportedWarning.Warn(c.Log, "%q was given a limit that its Counter cannot serve, and follows OnStorageError for it: %q", c.Name, answer.Err)
	}
	if answer.Repeated || unsupported {
		return
	}
	if errors.Is(answer.Err, storage.ErrForeignValue) {
		c.foreignWarning.Warn(c.Log, "%q found a value that is not a counter under one of its keys, and follows OnStorageError for that key; "+
			"check what else writes keys that start with %s", c.Name, c.KeyPrefix+keyhash.Prefix)
	} else if c.connection != nil && c.connection.mayLogFailure() {
		c.Log.Warn("a call to the store (%s) failed, so %q followed OnStorageError. This is logged at most once a minute: %q", c.label, c.Name, answer.Err)
	}
	c.tell(core.StorageFailed, answer.Err)
}

func (conn *connection) mayLogFailure() bool {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.AnyDown() || time.Since(conn.lastLogged) < failureLogPause {
		return false
	}
	conn.lastLogged = time.Now()
	return true
}

func (c *Counter) tell(kind core.StorageEventKind, err error) {
	c.Observer.Storage(core.StorageEvent{Limiter: c.Name, Backend: c.label, Kind: kind, Err: err})
}
