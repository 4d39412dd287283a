package counting

import (
	"context"
	"errors"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/stores/breaker"
	"github.com/limiter/limiter/storage"
)

// Prepare gives d an operation on key. There must be a limit.
func (l *Limiter) Prepare(d *Decision, kind storage.Kind, key []byte, limits []storage.Limit, cost int) {
	if l.store.Remote() {
		limits = l.Plan.Lasting(limits)
	}
	l.begin(d, kind, limits, int64(cost))
	l.store.Address(&d.Step, key)
	if l.thresholds != nil {
		d.Plain = append(d.Plain[:0], key...)
	}
}

// Again prepares d for another operation on the key and limits of earlier, which may be d.
func (l *Limiter) Again(d, earlier *Decision, kind storage.Kind, cost int) {
	d.Key, d.Hash, d.Local, d.Plain = earlier.Key, earlier.Hash, earlier.Local, append(d.Plain[:0], earlier.Plain...)
	l.begin(d, kind, earlier.Op.Limits, int64(cost))
}

func (l *Limiter) begin(d *Decision, kind storage.Kind, limits []storage.Limit, cost int64) {
	if d.shared {
		d.spareHold = nil
	}
	d.Limiter, d.progress, d.Err = l, progress{}, nil
	d.Op = storage.Op{}
	d.Op.Kind, d.Op.Cost, d.Op.Limits, d.Op.Lockout = kind, cost, limits, l.lockout
	if l.thresholds != nil {
		d.Op.Thresholds, d.Answered = l.thresholds, false
	}
}

func (d *Decision) setTime(now int64) { d.At, d.Op.At = now, now }

// Decide carries out d as of now, and gives it its outcome.
func (l *Limiter) Decide(d *Decision) {
	d.setTime(clock.Now())
	if l.store.Ledger == nil {
		if l.store.Table.Answer(d.Local, &d.Op, &d.Record, &d.Result) {
			d.Lead, d.Outcome = &d.Result.Usages[0], core.Admitted // all that conclude would do
			return
		}
	} else if !l.prepay.draw(d) {
		l.ask(d)
		l.prepay.note(d)
	}
	l.conclude(d)
}

// conclude follows the step.
func (l *Limiter) conclude(d *Decision) {
	d.findLead()
	switch {
	case d.Result.Allowed:
		d.Outcome = core.Admitted
	case l.options.DryRun:
		d.Outcome = core.WouldRefuse
	case d.blind:
		d.Outcome = core.Unavailable
	default:
		d.Outcome = core.Refused
	}
	if d.Result.Dropped {
		l.warnOfDrop()
	}
	if d.Passed() {
		l.tell(&d.Step)
	}
	if d.Op.Kind > storage.Peek {
		l.waiters.wake(d.Local)
	} else if d.took() && d.wantsSlots() {
		l.holdSlots(d)
	}
}

// decideWithin is Decide for a caller that may leave.
func (l *Limiter) decideWithin(ctx context.Context, d *Decision) error {
	if ctx.Done() == nil || !l.store.Remote() {
		l.Decide(d)
		return nil
	}
	d.setTime(clock.Now())
	if l.prepay.draw(d) {
		l.conclude(d)
		return nil
	}
	return decideOrLeave(ctx, func() { l.Decide(d) }, d)
}

func (l *Limiter) ask(d *Decision) {
	if l.store.OnlyIncrements() && d.Unlimited() && d.Op.Kind <= storage.Peek { // such a key is never blocked
		d.Record.Clear()
		d.Record.Apply(&d.Op, &d.Result)
		return
	}
	if d.Err == nil { // else the store has just failed this request, and would only keep it waiting again
		start := l.startTiming()
		l.store.Ask(&d.Step, d.fresh)
		d.stopTiming(start)
	}
	switch {
	case d.Err == nil:
	case d.Op.Kind == storage.Grant: // its caller is told, and may try again
		d.Record.Clear()
		d.Record.Apply(&d.Op, &d.Result)
	case l.options.OnStorageError == core.FailLocal || d.Op.Kind > storage.Peek:
		l.store.Ledger.Judge(&d.Step)
	default:
		l.failOpenOrClosed(d)
	}
}

// startTiming returns the zero time if nobody wants to know how long the store takes.
func (l *Limiter) startTiming() time.Time {
	if l.Observer == nil || !l.store.Remote() {
		return time.Time{}
	}
	return time.Now()
}

func (d *Decision) stopTiming(start time.Time) {
	if !start.IsZero() && !errors.Is(d.Err, breaker.ErrDown) && (d.Err != nil || d.Answered) {
		d.storeTime = time.Since(start)
	}
}

// failOpenOrClosed leaves to the policy all that needs the store's counts.
func (l *Limiter) failOpenOrClosed(d *Decision) {
	kind := d.Op.Kind
	defer func() { d.Op.Kind, d.Op.Changes = kind, nil }()
	d.Op.Kind = storage.Peek
	l.store.Ledger.Judge(&d.Step)
	if d.Result.Blocked || d.Unlimited() || d.neverFits() != nil {
		return
	}
	open := l.options.OnStorageError == core.FailOpen
	if open && kind == storage.Take {
		d.Op.Kind = storage.Adjust
		for i := range d.Op.Limits {
			limit := &d.Op.Limits[i]
			d.Op.Changes = append(d.Op.Changes, storage.Change{Limit: limit, Amount: min(limit.CostOf(d.Op.Cost), storage.MaxCount)})
		}
		l.store.Ledger.Judge(&d.Step)
	}
	d.blind, d.Result.Allowed = true, open
	for i, u := range d.Result.Usages {
		d.Result.Usages[i] = storage.Usage{Limit: u.Limit, Fits: open, Size: u.Size, Mark: u.Mark}
	}
}

// neverFits returns the standing under a limit that is too small for the cost, or nil.
func (d *Decision) neverFits() *storage.Usage {
	for i := range d.Result.Usages {
		if u := &d.Result.Usages[i]; !u.CanFit(d.Op.Cost) {
			return u
		}
	}
	return nil
}

func (l *Limiter) warnOfDrop() {
	if !l.droppedWarning.Done() {
		l.droppedWarning.Warn(l.options.Log, "%q has counted one key under more than %d different limits, and forgets the counts that end soonest. "+
			"If you compute the Window, give the Limit a Name, or use a Period", l.Name, storage.MostCounts)
	}
}
