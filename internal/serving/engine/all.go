package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/request"
)

// All is several limiters that decide a request together.
type All[C any] struct {
	limiters   []*Limiter[C]
	middleware []middleware // for each limiter
}

// member is one limiter of All, at work on a request.
type member[C any] struct {
	*Limiter[C]
	mount    *mount
	decision *counting.Decision
}

// NewAll checks the limiters. handler is the front end's middleware for them.
func NewAll[C any](limiters []*Limiter[C], handler func(C) error) (*All[C], error) {
	if len(limiters) == 0 || len(limiters) > counting.MostTogether {
		return nil, fmt.Errorf("limiter: All takes from 1 to %d limiters, and was given %d", counting.MostTogether, len(limiters))
	}
	a := &All[C]{limiters: limiters, middleware: make([]middleware, len(limiters))}
	for i, l := range limiters {
		if l == nil {
			return nil, errors.New("limiter: All was given a nil Limiter: check the error from NewLimiter")
		}
		if slices.ContainsFunc(limiters[:i], func(other *Limiter[C]) bool { return other.counter.Name == l.counter.Name }) {
			return nil, fmt.Errorf("limiter: All was given %q twice: give each limiter a Name of its own", l.counter.Name)
		}
		if err := l.counter.CanJoin(); err != nil {
			return nil, err
		}
		l.runBy(&a.middleware[i], handler)
	}
	return a, nil
}

// Serve is [Limiter.Serve] for all the limiters at once.
func (a *All[C]) Serve(c C, ctx *fasthttp.RequestCtx, server *fasthttp.Server) (err error) {
	first, r := a.limiters[0], request.Enter(ctx)
	defer func() { first.leave(c, r, err) }()

	var space [counting.MostTogether]member[C]
	due, refuser := a.recall(c, r, server, space[:0])
	if refuser.Limiter != nil {
		return refuser.refuse(c, r, refuser.mount, refuser.decision)
	}
	members, ds := due[:0], make([]*counting.Decision, 0, counting.MostTogether)
	for _, m := range due {
		m.decision = r.Spare(len(ds))
		if m.prepare(c, r, m.mount, m.decision) {
			members, ds = append(members, m), append(ds, m.decision)
		}
	}
	if refusal := counting.DecideAll(ds); refusal != nil {
		return refuseAll(c, r, members, slices.Index(ds, refusal))
	}

	following := members[:0]
	for _, m := range members {
		if m.keep(c, r, m.decision) && m.follows(r, m.decision) {
			following = append(following, m)
		}
	}
	return first.next(c, r, following)
}

// recall appends to due the limiters that have yet to count the request. If it was
// refused before it was re-routed, refuser is the one that answered.
func (a *All[C]) recall(c C, r *request.Request, server *fasthttp.Server, due []member[C]) (_ []member[C], refuser member[C]) {
	for i, l := range a.limiters {
		m := l.mountIn(c, server, &a.middleware[i])
		r.SetApp(m.App)
		if l.selective && l.skips(c, r) {
			continue
		}
		switch earlier := r.Recall(&l.style); {
		case earlier == nil:
			due = append(due, member[C]{l, m, nil})
		case earlier.Stopped() && (refuser.Limiter == nil || earlier == r.Last()):
			refuser = member[C]{l, m, earlier}
		}
	}
	return due, refuser
}

// refuseAll keeps the Decisions that stop the request. The one that answers goes last, as a lone limiter's does.
func refuseAll[C any](c C, r *request.Request, members []member[C], answers int) error {
	for i, m := range members {
		if i != answers && !m.decision.Vetoed {
			m.keep(c, r, m.decision)
		}
	}
	m := members[answers]
	m.keep(c, r, m.decision)
	return m.refuse(c, r, m.mount, m.decision)
}
