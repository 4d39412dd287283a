package request

import (
	"slices"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/answer"
)

// Spare returns the Decision that the next Add will keep.
func (r *Record) Spare() *counting.Decision {
	defer r.Undo()
	return r.Add(nil)
}

// Undo forgets the last Decision, which took nothing.
func (r *Record) Undo() { r.Decisions = r.Decisions[:len(r.Decisions)-1] }

// Add returns a Decision to fill in, for the limiter that has style.
func (r *Record) Add(style *answer.Style) *counting.Decision {
	n := len(r.Decisions)
	if n == cap(r.Decisions) {
		r.Decisions = append(r.Decisions, answer.Decision{})
	}
	r.Decisions = r.Decisions[:n+1]
	d := &r.Decisions[n]
	if d.Decision == nil {
		d.Decision = counting.NewDecision()
	}
	d.Style, r.Shown = style, false
	return d.Decision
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
