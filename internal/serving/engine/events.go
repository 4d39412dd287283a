package engine

import (
	"slices"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/internal/watch"
)

// observe reports the last of the request's Decisions.
func (l *Limiter[C]) observe(c C, r *request.Request) {
	last := len(r.Decisions) - 1
	d := r.Decisions[last]
	for _, tap := range l.counter.Observer.Taps() {
		d.Tally(tap, !toldOf(r.Decisions[:last], tap))
	}
	if d.NeedsEvent() {
		var e core.Decision
		l.describeRequest(&e, c, r)
		d.Report(&e)
	}
}

func (l *Limiter[C]) observeNoKey(c C, r *request.Request) {
	if l.counter.Observer != nil {
		var e core.Decision
		l.describeRequest(&e, c, r)
		l.counter.ReportNoKey(&e)
	}
}

func (l *Limiter[C]) describeRequest(e *core.Decision, c C, r *request.Request) {
	e.Client, e.Context = r.Client().Addr, l.fiber.Context(c)
	e.Method, e.Path = l.fiber.Method(c), l.fiber.Path(c)
}

// overrule follows a Decision that stopped the request, which is the last of decisions.
// Each dashboard that has counted the request as admitted is told once.
func overrule(decisions []answer.Styled) {
	last := len(decisions) - 1
	earlier := decisions[:last]
	if slices.ContainsFunc(earlier, answer.Styled.Stopped) {
		return // they have been told
	}
	for i, d := range earlier {
		for _, tap := range d.Limiter.Observer.Taps() {
			if !toldOf(earlier[:i], tap) {
				tap.Overrule(decisions[last].Outcome)
			}
		}
	}
}

// toldOf reports whether the dashboard behind tap was told of any of decisions.
func toldOf(decisions []answer.Styled, tap watch.Tap) bool {
	for _, d := range decisions {
		for _, other := range d.Limiter.Observer.Taps() {
			if other.Watcher() == tap.Watcher() {
				return true
			}
		}
	}
	return false
}
