package request

import (
	"slices"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/answer"
)

// Spare returns the n'th of the Decisions that are free to fill in.
func (r *Request) Spare(n int) *counting.Decision {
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
func (r *Request) Keep(d *counting.Decision, style *answer.Style) {
	n := len(r.Decisions)
	spares := r.Decisions[n:cap(r.Decisions)]
	for i := 1; spares[0].Decision != d; i++ {
		spares[0], spares[i] = spares[i], spares[0]
	}
	spares[0].Style = style
	r.Decisions, r.Shown = r.Decisions[:n+1], false
}

// Find returns the Decision of the limiter that has style, or nil.
func (r *Request) Find(style *answer.Style) *counting.Decision {
	for _, d := range r.Decisions {
		if d.Style == style {
			return d.Decision
		}
	}
	return nil
}

// Recall returns the Decision of the limiter that has style, if the request is counted
// already: the limiter may be mounted twice on the way, or the request re-routed.
// It forgets one that was refunded, and that moves the spare Decisions.
func (r *Request) Recall(style *answer.Style) *counting.Decision {
	earlier := r.Find(style)
	if earlier != nil && earlier.SlotsReleased() { // it needs them again, and so is counted anew
		earlier.Refund()
	}
	if earlier == nil || !earlier.Refunded() {
		return earlier
	}
	r.Decisions = slices.DeleteFunc(r.Decisions, func(d answer.Styled) bool { return d.Style == style })
	earlier.Free()
	return nil
}

// Last returns the newest Decision. There must be one.
func (r *Request) Last() *counting.Decision { return r.Decisions[len(r.Decisions)-1].Decision }

func (r *Request) refresh() {
	for _, d := range r.Decisions {
		d.Refresh()
	}
}
