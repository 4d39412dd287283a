package engine

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/request"
)

// All is several limiters that decide a request together.
type All[C any] struct {
	limiters  []*Limiter[C]
	mountings []mounting // for each limiter
}

// member is one limiter of All, at work on a request.
type member[C any] struct {
	*Limiter[C]
	Visit
}

// NewAll checks the limiters. handler is the front end's middleware for them.
func NewAll[C any](limiters []*Limiter[C], handler func(C) error) (*All[C], error) {
	if len(limiters) == 0 || len(limiters) > counting.MostTogether {
		return nil, fmt.Errorf("limiter: All takes from 1 to %d limiters, and was given %d", counting.MostTogether, len(limiters))
	}
	a := &All[C]{limiters: limiters, mountings: make([]mounting, len(limiters))}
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
		a.mountings[i].handler = reflect.ValueOf(handler)
		l.joined.add(a.mountings[i].handler)
	}
	return a, nil
}

// Serve counts a request that has entered r, and refuses it or runs the handler.
func (a *All[C]) Serve(c C, app *fasthttp.Server, r *request.Record) error {
	var members [counting.MostTogether]member[C]
	var ds [counting.MostTogether]*counting.Decision
	var refused member[C] // before the request was re-routed
	due := members[:0]
	for i, l := range a.limiters {
		m := a.mountings[i].home.mountIn(app)
		if m == nil {
			m = l.mountIn(c, app, &a.mountings[i])
		}
		r.SetApp(m.App)
		if l.selective && l.skips(c, r) {
			continue
		}
		switch refusal, counted := r.Recall(&l.style); {
		case !counted:
			due = append(due, member[C]{l, Visit{r, m, nil}})
		case refusal != nil && (refused.Limiter == nil || refusal == r.Decisions[len(r.Decisions)-1].Decision):
			refused = member[C]{l, Visit{r, m, refusal}}
		}
	}
	if refused.Limiter != nil {
		return refused.Refuse(c, refused.Visit)
	}
	n := 0
	for _, m := range due { // only now, because Recall moves the spare Decisions
		if m.decision = r.Spare(n); m.prepare(c, r, m.mount, m.decision) {
			members[n], ds[n] = m, m.decision
			n++
		}
	}
	if refusal := counting.DecideAll(ds[:n]); refusal != nil {
		return refuse(c, members[:n], refusal)
	}

	following := members[:0]
	for _, m := range members[:n] {
		if m.keep(c, r, m.decision) && m.follows(r, m.decision) {
			following = append(following, m)
		}
	}
	if len(following) == 0 {
		return a.limiters[0].fiber.Next(c)
	}
	return following[0].follow(c, following[0].Visit, following[1:])
}

// refuse keeps the Decisions that stop the request. The one that answers is the last, as it is for a lone limiter.
func refuse[C any](c C, members []member[C], refusal *counting.Decision) error {
	var answers member[C]
	for _, m := range members {
		if m.decision == refusal {
			answers = m
		} else if !m.decision.Vetoed {
			m.keep(c, m.record, m.decision)
		}
	}
	answers.keep(c, answers.record, refusal)
	return answers.Refuse(c, answers.Visit)
}

// joined is the handlers of All that run a limiter.
type joined struct {
	mu       sync.Mutex
	handlers []reflect.Value
}

func (j *joined) add(handler reflect.Value) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.handlers = append(j.handlers, handler)
}

// holding returns the routes that run l, alone or under All.
func (l *Limiter[C]) holding(routes inspect.Routes) []string {
	l.joined.mu.Lock()
	defer l.joined.mu.Unlock()
	holding := routes.Holding(l.alone.handler)
	for _, handler := range l.joined.handlers {
		holding = append(holding, routes.Holding(handler)...)
	}
	return holding
}
