package counting

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/stores"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage"
)

// MostTogether is how many Decisions can be made as one.
const MostTogether = stores.MostTogether

// CanJoin returns an error unless l can be one of several that decide together.
func (l *Limiter) CanJoin() error {
	if l.options.OnlyIncrements() {
		return fmt.Errorf("limiter %q: an IncrementFunc cannot check a count without adding to it. Implement storage.Counter, or use this limiter alone: %w",
			l.Name, errors.ErrUnsupported)
	}
	return nil
}

// DecideAll carries out takes from different keys, all or none. It returns the one
// that answers for a refusal, or nil.
func DecideAll(ds []*Decision) (refusal *Decision) {
	now := clock.Now()
	for _, d := range ds {
		d.setTime(now)
	}
	if takeFromTables(ds) {
		return nil
	}
	var space [MostTogether]*Decision
	binding := space[:0]
	for _, d := range ds {
		if !d.Limiter.options.DryRun && !d.Limiter.prepay.draw(d) {
			binding = append(binding, d)
		}
	}
	switch {
	case len(binding) == 1:
		binding[0].Limiter.Decide(binding[0])
	case len(binding) > 1 && !takeAtOnce(binding):
		takeInTurn(binding)
	}
	for _, d := range binding {
		if !d.Vetoed && d.Stopped() && (refusal == nil || d.outlasts(refusal)) {
			refusal = d
		}
	}
	for _, d := range ds {
		if !slices.Contains(binding, d) {
			d.followOthers(refusal != nil)
		}
		d.Together = true
	}
	return refusal
}

// takeFromTables is DecideAll for the commonest case in process, in which each key is admitted.
// If it reports false, it has changed nothing.
func takeFromTables(ds []*Decision) bool {
	var takes [MostTogether]table.Take
	for i, d := range ds {
		if d.Limiter.store.Ledger != nil {
			return false
		}
		takes[i] = table.Take{Table: d.Limiter.store.Table, Hash: d.Local, Op: &d.Op, Result: &d.Result}
	}
	if !table.TryTogether(takes[:len(ds)]) {
		return false
	}
	for _, d := range ds {
		d.Limiter.conclude(d)
		d.Together = true
	}
	return true
}

// followOthers ends a take that could not have refused the request: a dry run, or one that is prepaid.
func (d *Decision) followOthers(refused bool) {
	switch l := d.Limiter; {
	case !refused && d.purse == nil:
		l.Decide(d)
	case !refused:
		l.conclude(d)
	case d.purse != nil && !l.prepay.putBack(d):
		d.giveBack()
	}
	d.Vetoed = refused
}

// outlasts reports whether d is the better answer, of two that stop a request.
func (d *Decision) outlasts(other *Decision) bool {
	if d.Outcome != other.Outcome {
		return d.Outcome == core.Refused // it would be refused even if the other's store were up
	}
	if tooLarge := d.TooLargeFor(d.Lead); tooLarge != other.TooLargeFor(other.Lead) {
		return tooLarge
	}
	return d.Lead.Wait > other.Lead.Wait
}

// takeAtOnce reports whether the stores could decide in one step.
func takeAtOnce(ds []*Decision) bool {
	var takes [MostTogether]stores.Take
	var start time.Time
	for i, d := range ds {
		takes[i] = stores.Take{Store: d.Limiter.store, Step: &d.Step}
		if start.IsZero() {
			start = d.Limiter.startTiming()
		}
		d.Answered = false
	}
	decided := stores.TakeTogether(takes[:len(ds)])
	for _, d := range ds {
		d.stopTiming(start)
		d.Vetoed = decided && d.Op.Kind == storage.Peek
		if decided && !d.Vetoed {
			d.Limiter.prepay.note(d)
			d.Limiter.conclude(d)
		}
	}
	return decided
}

// takeInTurn checks all the keys, and then takes from each. A client that keeps being
// refused gets no further than the check, so only one that loses a race gives anything back.
func takeInTurn(ds []*Decision) {
	checkAll(ds)
	slices.SortStableFunc(ds, takesFirst)
	refused := false
	for _, d := range ds {
		if refused && !d.Stopped() {
			d.Vetoed = true
			continue
		}
		d.redo(storage.Take) // a refusal too, since it may begin a lockout
		refused = refused || d.Stopped()
	}
	if !refused {
		return
	}
	for _, d := range ds {
		d.giveBack()
		d.Vetoed = d.Vetoed || !d.Stopped()
	}
}

func checkAll(ds []*Decision) {
	var wg sync.WaitGroup
	for _, d := range ds {
		if d.Err != nil || !d.Limiter.store.Remote() {
			d.redo(storage.Peek)
			continue
		}
		wg.Go(func() {
			d.redo(storage.Peek)
			d.Sent = false // the take has not been
		})
	}
	wg.Wait()
}

// redo makes another step with d. If the store has failed the last, this one goes by the policy.
func (d *Decision) redo(kind storage.Kind) {
	err, storeTime := d.Err, d.storeTime
	d.Limiter.begin(d, kind, d.Op.Limits, d.Op.Cost)
	d.Err = err
	d.Limiter.Decide(d)
	d.storeTime += storeTime
}

// takesFirst begins with the refusals, and leaves long limits to the last. Their units are then not
// the ones to be given back, for which another request would be told a long wait.
func takesFirst(a, b *Decision) int {
	switch {
	case a.Stopped() && !b.Stopped():
		return -1
	case b.Stopped() && !a.Stopped():
		return 1
	}
	return cmp.Or(cmp.Compare(a.longestLimit(), b.longestLimit()), cmp.Compare(a.Lead.Remaining, b.Lead.Remaining))
}

func (d *Decision) longestLimit() (longest int64) {
	for i := range d.Op.Limits {
		longest = max(longest, d.Op.Limits[i].Length(d.At))
	}
	return longest
}
