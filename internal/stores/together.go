package stores

import (
	"errors"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage"
)

// MostTogether is how many takes can be made as one.
const MostTogether = 16

// Take is a step that takes from one Store.
type Take struct {
	Store *Store
	*ledger.Step
}

// TakeTogether makes takes from different keys as one atomic step, and reports whether it
// could. If one is refused, those that are not are left as Peeks, whose Results mean nothing.
//
// It cannot if the keys are apart, or if a step fails. That step keeps its Err, and only a
// step that was Sent may have taken anything.
func TakeTogether(takes []Take) bool {
	first := takes[0].Store
	inMemory, connected := true, first.connection != nil && first.connection.Joins()
	for _, t := range takes {
		inMemory = inMemory && (t.Store.Ledger == nil || t.Store.shared != nil)
		connected = connected && t.Store.connection == first.connection
	}
	if inMemory {
		return takeInMemory(takes)
	}
	return recallRefusals(takes) || connected && takeOverConnection(takes)
}

func takeInMemory(takes []Take) bool {
	var cells [MostTogether]table.Take
	for i, t := range takes {
		cells[i] = table.Take{Table: t.Store.Table, Hash: t.Local, Op: &t.Op, Record: &t.Record, Result: &t.Result}
		if t.Store.shared != nil {
			cells[i].Table, cells[i].Hash = t.Store.shared, t.Hash.Bits()
			if !t.Store.Ledger.Ready(t.Step) {
				return false
			}
		}
	}
	err := table.TakeTogether(cells[:len(takes)])
	for _, t := range takes {
		if t.Store.shared != nil {
			t.Answer = inProcess(t.Step, err)
			t.Store.Ledger.Remember(t.Step)
		}
	}
	return err == nil
}

// recallRefusals reports whether one of the keys is known to be refused.
func recallRefusals(takes []Take) bool {
	var refused [MostTogether]bool
	some := false
	for i, t := range takes {
		refused[i] = t.Store.refusals != nil && t.Store.refusals.recall(t.Step)
		some = some || refused[i]
	}
	for i, t := range takes {
		if some && !refused[i] {
			t.Op.Kind = storage.Peek
		}
	}
	return some
}

func takeOverConnection(takes []Take) (answered bool) {
	var calls [MostTogether]*batch.Call
	var versions [MostTogether]uint32
	var timeout time.Duration // the longest, since the request has to wait for that limiter anyway
	for i, t := range takes {
		calls[i], timeout = &t.Call, max(timeout, t.Store.options.Timeout)
		if t.Store.refusals != nil {
			versions[i] = t.Store.refusals.version(t.Step)
		}
		if !t.Store.Ledger.Ready(t.Step) || !t.Store.remote.prepare(t.Step) {
			t.Store.reportFailure(t.Step)
			return false
		}
	}
	takes[0].Store.connection.Do(timeout, calls[:len(takes)]...)
	storage.Together(len(takes), func(i int, kind storage.Kind) bool {
		step := takes[i].Step
		step.Op.Kind = kind
		replay(step)
		return step.Err == nil && step.Result.Allowed
	})

	answered = true
	for i, t := range takes {
		answered = answered && t.Err == nil
		t.Store.Ledger.Remember(t.Step)
		switch {
		case errors.Is(t.Err, batch.ErrApart):
			t.Err = nil
		case t.Err != nil:
			t.Store.reportFailure(t.Step)
		case t.Store.refusals != nil:
			t.Store.refusals.note(t.Step, versions[i], false)
		}
	}
	return answered
}
