// Package engine is a limiter for either Fiber. It calls the steps of a request
// in order: scope, key, limit, count, answer.
package engine

import (
	"cmp"
	"errors"
	"reflect"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/serving/keyfunc"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/internal/serving/scope"
	"github.com/limiter/limiter/internal/serving/web"
	"github.com/limiter/limiter/storage"
)

// Limiter is one limiter. C is the context of its Fiber.
type Limiter[C any] struct {
	fiber *web.Fiber[C]
	call  Callbacks[C]

	scope          *scope.Scope // nil for every request
	selective      bool         // it skips some requests, or all
	asks           bool         // a callback gives the key, the limits or the cost
	limitBeforeKey bool

	skipFailed, skipSuccessful bool

	style       answer.Style
	message     string
	returnError bool

	// An unnamed limiter learns its name, and so its counters, from its first request.
	twin    int // in a Prefork child, how many limiters of this site came before
	site    string
	open    sync.Once
	counter *counting.Limiter

	alone  mounting
	joined joined
	firstRequests
	listing *listing[C] // nil unless a dashboard watches
}

// New checks a Config. handler is the front end's middleware for this limiter.
func New[C any](fiber *web.Fiber[C], o *Options, call Callbacks[C], handler func(C) error) (*Limiter[C], error) {
	o.Log, o.Prefork, o.Chooses, o.Refunds = fiber.Log, fiber.IsChild(), call.chooses(), o.refunds()
	counter, countingErr := counting.New(o.Options)
	inScope, scopeErr := o.scope()
	if err := errors.Join(countingErr, call.check(o), scopeErr); err != nil {
		return nil, err
	}
	if generate := call.KeyGenerator; generate != nil {
		call.Key = keyfunc.By[C]{Fiber: fiber}.Func(func(c C) (string, bool) { return generate(c), true })
	}
	l := &Limiter[C]{
		fiber: fiber, alone: mounting{handler: reflect.ValueOf(handler)}, call: call,
		scope: inScope, selective: counter.Plan.Off || inScope != nil || call.Next != nil, counter: counter, limitBeforeKey: o.LimitBeforeKey,
		asks:       call.Key.Append != nil || call.chooses() || call.Cost != nil,
		skipFailed: o.SkipFailedRequests, skipSuccessful: o.SkipSuccessfulRequests,
		message: cmp.Or(o.Message, "Too Many Requests"), returnError: o.ReturnError,
	}
	l.style = answer.Style{
		Headers:         cmp.Or(o.Headers, core.RateLimitHeaders),
		HidesRetryAfter: o.DisableHeaders, Body: answer.BodyOf(l.message, core.CodeRateLimited),
	}
	if o.DryRun || o.DisableHeaders {
		l.style.Headers = core.NoHeaders
	}
	l.identify(o)
	l.enlist(o)
	return l, nil
}

// Counting returns the limiter without HTTP.
func (l *Limiter[C]) Counting() *counting.Limiter { return l.counter }

func (o *Options) scope() (*scope.Scope, error) {
	s, mistake := scope.New(o.Methods, o.Exempt, o.Include, o.Exclude)
	if mistake != nil {
		return nil, counting.Invalid(mistake.Field, mistake.Value, mistake.Fix)
	}
	return s, nil
}

// Visit is one request's passage through one limiter.
type Visit struct {
	record   *request.Record
	mount    *mount
	decision *counting.Decision // nil unless the request was counted
}

// Step is what the front end does with a request.
type Step uint8

const (
	// Pass calls Next.
	Pass Step = iota
	// Refuse calls [Limiter.Refuse].
	Refuse
	// Follow calls [Limiter.Follow], because the handler's outcome matters.
	Follow
)

// Decide counts a request that has entered r, if it is one to count. app stands for c.App().
func (l *Limiter[C]) Decide(c C, app *fasthttp.Server, r *request.Record) (Step, Visit) {
	m := l.alone.home.mountIn(app)
	if m == nil {
		m = l.mountIn(c, app, &l.alone)
	}
	r.SetApp(m.App)
	if l.selective && l.skips(c, r) {
		return Pass, Visit{}
	}
	if len(r.Decisions) > 0 {
		if refusal, counted := r.Recall(&l.style); refusal != nil {
			return Refuse, Visit{r, m, refusal}
		} else if counted {
			return Pass, Visit{}
		}
	}
	d := r.Spare(0)
	if !l.prepare(c, r, m, d) {
		return Pass, Visit{}
	}
	l.counter.Decide(d)
	switch {
	case !l.keep(c, r, d):
	case d.Stopped():
		return Refuse, Visit{r, m, d}
	case l.follows(r, d):
		return Follow, Visit{r, m, d}
	}
	return Pass, Visit{}
}

// prepare readies d to count the request, and reports whether it is one to count.
func (l *Limiter[C]) prepare(c C, r *request.Record, m *mount, d *counting.Decision) bool {
	var key []byte
	chosen, cost := l.counter.Plan.Defaults, 1
	if l.asks || l.watching() {
		key, chosen, cost = l.ask(c, r, m, d)
	} else {
		r.Buf = keyfunc.AppendDefault(r.Buf[:0], r)
		key = r.Buf
	}
	if len(chosen) == 0 {
		return false
	}
	l.counter.Prepare(d, storage.Take, key, chosen, cost)
	return true
}

// keep adds d to the request's Decisions and tells of it, unless there is nothing to tell.
func (l *Limiter[C]) keep(c C, r *request.Record, d *counting.Decision) bool {
	if !d.Counted() {
		return false
	}
	r.Keep(d, &l.style)
	if l.counter.Observer != nil {
		l.observe(c, r)
	}
	if len(r.Decisions) > 1 && d.Stopped() {
		overrule(r.Decisions)
	}
	return true
}

// follows reports whether the handler's outcome matters to d.
func (l *Limiter[C]) follows(r *request.Record, d *counting.Decision) bool {
	return l.skipFailed || l.skipSuccessful || d.HoldsSlots() || isPreflight(&r.Ctx.Request.Header)
}

func (l *Limiter[C]) skips(c C, r *request.Record) bool {
	return l.counter.Plan.Off ||
		l.scope != nil && !l.scope.Covers(r, l.fiber.Method(c), l.fiber.Path(c)) ||
		l.call.Next != nil && l.call.Next(c)
}
