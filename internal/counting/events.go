package counting

import (
	"context"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/watch"
)

// These need a Limiter that has an Observer.

// observeCall reports a take outside HTTP.
func (l *Limiter) observeCall(ctx context.Context, d *Decision) {
	for _, tap := range l.Observer.Taps() {
		d.Tally(tap, true)
	}
	if d.NeedsEvent() {
		d.Report(&core.Decision{Context: ctx})
	}
}

// flushTaps gives the dashboards until ctx ends. They log their own failures.
func (l *Limiter) flushTaps(ctx context.Context) {
	for _, tap := range l.Observer.Taps() {
		runWithin(ctx, tap.Flush)
	}
}

// Tally adds d to a dashboard's totals. first says that it has not been told of the same request.
func (d *Decision) Tally(tap watch.Tap, first bool) {
	tap.Count(watch.Count{Now: d.At / 1000, Outcome: d.Outcome, First: first, Unlimited: !d.Counted()})
}

// NeedsEvent spares an admitted request the whole event, if only dashboards observe.
func (d *Decision) NeedsEvent() bool {
	return d.Outcome != core.Admitted || d.Limiter.Observer.WantsDecisions() && d.Counted()
}

// Report completes e, which says where the request came from, and sends it.
func (d *Decision) Report(e *core.Decision) {
	l := d.Limiter
	e.Time, e.Limiter, e.Backend, e.Outcome = time.UnixMilli(d.At/1000), l.Name, l.store.Label, d.Outcome
	d.Summarize(&e.Result)
	e.Key, e.StorageTime, e.StorageErr = core.KeyHash(d.Hash), d.storeTime, d.Err
	if d.Outcome != core.Admitted {
		for _, tap := range l.Observer.Taps() {
			tap.Refusal(*e, limits.Public(d.Lead.Limit))
		}
	}
	l.Observer.Decision(e)
}

// ReportNoKey is Tally and Report for a request that has no key.
func (l *Limiter) ReportNoKey(e *core.Decision) {
	now := clock.Now() / 1000
	for _, tap := range l.Observer.Taps() {
		tap.Count(watch.Count{Now: now, Outcome: core.NoKey})
	}
	e.Time, e.Limiter, e.Backend, e.Outcome = time.UnixMilli(now), l.Name, l.store.Label, core.NoKey
	e.Allowed, e.Name = true, l.Name
	if !l.options.Chooses {
		first := &l.Plan.Defaults[0]
		e.Limit, e.Remaining, e.Window = int(first.Size()), int(first.Size()), limits.Public(first).Window
	}
	l.Observer.Decision(e)
}
