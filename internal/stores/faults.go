package stores

import (
	"errors"
	"fmt"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/ledger"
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
func announce(stores []*Store, cause error) {
	if len(stores) == 0 {
		return
	}
	first, label, others := &stores[0].options, stores[0].Label, ""
	if n := len(stores) - 1; n > 0 {
		others = fmt.Sprintf(" (like %d more on that store)", n)
	}
	kind := core.StorageDown
	if cause == nil {
		kind = core.StorageRecovered
		first.Log.Info("%q%s has its store (%s) back, and counts there again", first.Name, others, label)
	} else {
		first.Log.Warn("%q%s lost its store (%s), and %s until it is back: %q", first.Name, others, label, meanwhile[first.Policy], cause)
	}
	for _, s := range stores {
		s.observe(kind, cause)
	}
}

// reportFailure reports a failed call once, however many requests waited on it.
func (s *Store) reportFailure(step *ledger.Step) {
	o := &s.options
	unsupported := errors.Is(step.Err, errors.ErrUnsupported)
	if unsupported && step.Op.Kind == storage.Take {
		s.unsupportedWarning.Warn(o.Log, "%q was given a limit that its Counter cannot serve, and follows OnStorageError for it: %q", o.Name, step.Err)
	}
	if step.Reported || unsupported {
		return
	}
	if errors.Is(step.Err, storage.ErrForeignValue) {
		s.foreignWarning.Warn(o.Log, "%q found a value that is not a counter under one of its keys, and follows OnStorageError for that key; "+
			"check what else writes keys that start with %s", o.Name, o.KeyPrefix+keyhash.Prefix)
	} else if s.connection != nil && s.connection.mayLogFailure() {
		o.Log.Warn("a call to the store (%s) failed, so %q followed OnStorageError. This is logged at most once a minute: %q", s.Label, o.Name, step.Err)
	}
	s.observe(core.StorageFailed, step.Err)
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

func (s *Store) observe(kind core.StorageEventKind, err error) {
	s.options.Observer.Storage(core.StorageEvent{Limiter: s.options.Name, Backend: s.Label, Kind: kind, Err: err})
}
