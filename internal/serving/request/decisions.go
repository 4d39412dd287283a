package request

import (
	"slices"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/answer"
)

// Spare returns the n'th of the Decisions that are free to fill in.
func (r *Record) Spare(n int) *counting.Decision {
	n += len(r.Decisions)
	if n >= cap(r.Decisions) {
		r.Decisions = slices.Grow(r.Decisions, counting.MostTogether)
	}
	spare := &r.Decisions[:n+1][n]
	if spare.Decision == nil {
		spare.Decision = counting.NewDecision()
	}
	return spare.Decision
}

// Keep adds a spare Decision to the request's, for the limiter that has style.
func (r *Record) Keep(d *counting.Decision, style *answer.Style) {
	n := len(r.Decisions)
	spares := r.Decisions[n:cap(r.Decisions)]
	for i := 1; spares[0].Decision != d; i++ {
		spares[0], spares[i] = spares[i], spares[0]
	}
	spares[0].Style = style
	r.Decisions, r.Shown = r.Decisions[:n+1], false
}

// Find returns the Decision of the limiter that has style, or the zero one.
func (r *Record) Find(style *answer.Style) answer.Decision {
	for _, d := range r.Decisions {
		if d.Style == style {
			return d
		}
	}
	return answer.Decision{}
}

// Recall reports whether the limiter that has style has counted the request already:
// it may be mounted twice on the way, or the request re-routed. It returns the
// Decision if that stopped the request.
func (r *Record) Recall(style *answer.Style) (stopped *counting.Decision, counted bool) {
	switch earlier := r.Find(style); {
	case earlier.Decision == nil:
		return nil, false
	case earlier.Stopped():
		return earlier.Decision, true
	case earlier.Refunded():
		r.drop(earlier)
		return nil, false
	}
	return nil, true
}

// drop forgets a Decision that was refunded, so that the request can count anew.
func (r *Record) drop(d answer.Decision) {
	r.Decisions = slices.DeleteFunc(r.Decisions, func(other answer.Decision) bool { return other == d })
	d.Free()
}

func (r *Record) refresh() {
	for _, d := range r.Decisions {
		d.Refresh()
	}
}
