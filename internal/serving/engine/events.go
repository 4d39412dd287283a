package engine

import (
	"context"
	"slices"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/internal/watch"
)

// observe reports the last of the request's Decisions.
func (l *Limiter[C]) observe(c C, r *request.Record) {
	last := len(r.Decisions) - 1
	d := r.Decisions[last]
	l.tally(d, r.Decisions[:last])
	if l.needsEvent(d.Outcome) {
		var e core.Decision
		l.describeRequest(&e, c, r)
		l.report(&e, d)
	}
}

// observeCall reports a take outside HTTP.
func (l *Limiter[C]) observeCall(ctx context.Context, d answer.Decision) {
	l.tally(d, nil)
	if l.needsEvent(d.Outcome) {
		l.report(&core.Decision{Context: ctx}, d)
	}
}

func (l *Limiter[C]) observeNoKey(c C, r *request.Record) {
	if l.counting.Observer == nil {
		return
	}
	now := l.counter.Now()
	for _, tap := range l.counting.Observer.Taps() {
		tap.Count(watch.Count{Now: now, Outcome: core.NoKey})
	}
	if !l.counting.Observer.WantsDecisions() {
		return
	}
	e := core.Decision{Time: time.UnixMilli(now), Limiter: l.style.Name, Backend: l.counter.Backend(), Outcome: core.NoKey}
	e.Allowed, e.Name = true, l.style.Name
	if !l.call.chooses() {
		first := &l.plan.Defaults[0]
		e.Limit, e.Remaining, e.Window = int(first.Size()), int(first.Size()), first.Limit.Window
	}
	l.describeRequest(&e, c, r)
	l.counting.Observer.Decision(&e)
}

// needsEvent spares an admitted request the whole event, if only dashboards observe.
func (l *Limiter[C]) needsEvent(outcome core.Outcome) bool {
	return outcome != core.Admitted || l.counting.Observer.WantsDecisions()
}

func (l *Limiter[C]) describeRequest(e *core.Decision, c C, r *request.Record) {
	e.Client, e.Context = r.Client().Addr, l.fiber.Context(c)
	e.Method, e.Path = l.fiber.Method(c), l.fiber.Path(c)
}

func (l *Limiter[C]) report(e *core.Decision, d answer.Decision) {
	e.Time = time.UnixMilli(d.Now)
	e.Limiter, e.Backend = l.style.Name, l.counter.Backend()
	e.Outcome = d.Outcome
	d.Summarize(&e.Result)
	e.Key, e.StorageTime, e.StorageErr = core.KeyHash(d.Parts[0].Hash), d.Took, d.Err
	if d.Outcome != core.Admitted {
		for _, tap := range l.counting.Observer.Taps() {
			tap.Refusal(*e, d.Lead.Rule.Limit)
		}
	}
	l.counting.Observer.Decision(e)
}

// tally adds d to the dashboards' totals. earlier are the same request's Decisions.
func (l *Limiter[C]) tally(d answer.Decision, earlier []answer.Decision) {
	heard := d.Took > 0 && d.Err == nil
	for _, tap := range l.counting.Observer.Taps() {
		tap.Count(watch.Count{Now: d.Now, Outcome: d.Outcome, First: !toldOf(earlier, tap), Heard: heard})
	}
}

// overrule follows a Decision that stopped the request, which is the last of decisions.
// Each dashboard that has counted the request as admitted is told once.
func overrule(decisions []answer.Decision) {
	last := len(decisions) - 1
	earlier := decisions[:last]
	for i, d := range earlier {
		for _, tap := range d.Counter.Observer.Taps() {
			if !toldOf(earlier[:i], tap) && !slices.ContainsFunc(earlier, answer.Decision.Stopped) {
				tap.Overrule(decisions[last].Outcome)
			}
		}
	}
}

// toldOf reports whether the dashboard behind tap was told of any of decisions.
func toldOf(decisions []answer.Decision, tap watch.Tap) bool {
	for _, d := range decisions {
		for _, other := range d.Counter.Observer.Taps() {
			if other.Watcher() == tap.Watcher() {
				return true
			}
		}
	}
	return false
}
