// Package engine is a limiter for either Fiber. It calls the steps of a request
// in order: scope, key, limit, count, answer.
package engine

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/answer"
	"github.com/limiter/limiter/internal/count"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/limits"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/request"
	"github.com/limiter/limiter/internal/scope"
	"github.com/limiter/limiter/internal/web"
	"github.com/limiter/limiter/storage"
)

// Limiter is one limiter. C is the context of its Fiber.
type Limiter[C any] struct {
	fiber   *web.Fiber[C]
	handler reflect.Value // the front end's, as the route stack holds it
	call    Callbacks[C]

	scope          *scope.Scope // nil for every request
	plan           *limits.Plan
	rule           limits.Rule // the plan's default
	limitBeforeKey bool

	skipFailed, skipSuccessful bool

	style       answer.Style
	message     string
	returnError bool

	// An unnamed limiter learns its name, and so its counters, from its first request.
	counting count.Options
	site     string
	open     sync.Once
	counter  *count.Counter

	mounts  atomic.Pointer[[]*mount] // copied on write
	mountMu sync.Mutex
	firstRequests
}

// New checks a Config. handler is the front end's middleware for this limiter.
func New[C any](fiber *web.Fiber[C], o *Options, call Callbacks[C], handler func(C) error) (*Limiter[C], error) {
	plan, planErr := o.plan(call.LimitFunc != nil, fiber.Log)
	inScope, scopeErr := o.scope()
	if err := errors.Join(o.check(), call.check(o), planErr, scopeErr); err != nil {
		return nil, err
	}
	if generate := call.KeyGenerator; generate != nil {
		call.Key = keys.By[C]{Fiber: fiber}.Func(func(c C) (string, bool) { return generate(c), true })
	}
	l := &Limiter[C]{
		fiber: fiber, handler: reflect.ValueOf(handler), call: call,
		scope: inScope, plan: plan, rule: plan.DefaultRule(), limitBeforeKey: o.LimitBeforeKey,
		skipFailed: o.SkipFailedRequests, skipSuccessful: o.SkipSuccessfulRequests,
		message: cmp.Or(o.Message, "Too Many Requests"), returnError: o.ReturnError,
	}
	l.style = answer.Style{
		Headers: cmp.Or(o.Headers, core.RateLimitHeaders), RetryAfter: o.RetryAfter,
		HidesRetryAfter: o.DisableHeaders, Body: answer.BodyOf(l.message, core.CodeRateLimited),
	}
	if o.DryRun || o.DisableHeaders {
		l.style.Headers = core.NoHeaders
	}
	l.counting = count.Options{
		Name: o.name(), Secret: string(o.Secret), Sliding: o.Sliding, Refunds: o.refunds(), DryRun: o.DryRun,
		Storage: o.Storage, Custom: o.Counter, KeyPrefix: strings.TrimSpace(o.KeyPrefix), Prefork: fiber.IsChild(),
		MaxKeys: cmp.Or(o.MaxKeys, 1<<20), Policy: o.OnStorageError, Timeout: cmp.Or(o.StorageTimeout, time.Second),
		Log: fiber.Log, Observer: report.NewObserver(o.Observer, fiber.Log),
	}
	l.identify(o)
	return l, nil
}

func (o *Options) scope() (*scope.Scope, error) {
	s, mistake := scope.New(o.Methods, o.Exempt, o.Include, o.Exclude)
	if mistake != nil {
		return nil, Invalid(mistake.Field, mistake.Value, mistake.Fix)
	}
	return s, nil
}

// Visit is one request's passage through one limiter.
type Visit struct {
	record *request.Record
	mount  *mount
}

// Enter begins a Visit, which must end in Leave. app is c.App(), and ctx is c's request.
func (l *Limiter[C]) Enter(c C, app any, ctx *fasthttp.RequestCtx) Visit {
	m := l.knownMount(app)
	if m == nil {
		m = l.newMount(c, app)
	}
	return Visit{request.Enter(ctx, m.App), m}
}

// Leave ends a Visit, given the handler's error.
func (l *Limiter[C]) Leave(c C, v Visit, err error) {
	switch {
	case l.fiber.Abandoned(c): // the handler can still reach the Record, so it is left alone
	case err != nil:
		v.record.Leave(l.fiber.StatusOf(err))
	default:
		v.record.Leave(0)
	}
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

// Decide counts the request, if it is one to count.
func (l *Limiter[C]) Decide(c C, v Visit) (Step, *answer.Decision) {
	if l.skips(c, v.record) {
		return Pass, nil
	}
	preflight := v.mount.beforeCORS != nil && l.isPreflight(c, v)
	if preflight && !v.mount.corsSkips.Load() {
		return Follow, nil
	}
	switch d := l.decide(c, v.record, v.mount); {
	case d == nil:
	case d.Stopped():
		return Refuse, d
	case preflight || l.skipFailed || l.skipSuccessful:
		return Follow, d
	}
	return Pass, nil
}

func (l *Limiter[C]) skips(c C, r *request.Record) bool {
	return l.plan.Off ||
		l.scope != nil && !l.scope.Covers(r, l.fiber.Method(c), l.fiber.Path(c)) ||
		l.call.Next != nil && l.call.Next(c)
}

// decide counts the request, and returns nil if there is nothing more to do about it.
func (l *Limiter[C]) decide(c C, r *request.Record, m *mount) *answer.Decision {
	d := r.Find(&l.style)
	switch { // The limiter is mounted twice on the way, or the request was re-routed.
	case d != nil && d.Stopped():
		return d
	case d != nil && !d.Refunded():
		return nil
	}

	rule, limited := &l.rule, true
	var chosen limits.Rule
	if l.call.LimitFunc != nil {
		rule = &chosen
	}
	if l.limitBeforeKey && !l.chooseRule(c, r, rule) {
		return nil
	}
	r.CookiesEncrypted = m.beforeDecryption != nil && m.beforeDecryption.Cover(l.fiber.Path(c))
	key, hasKey := l.keyOf(c, r, r.Buf[:0])
	if cap(key) > cap(r.Buf) { // not key itself, which may be memory of the key function's
		r.Buf = make([]byte, 0, cap(key))
	}
	if l.watching() {
		l.watchKey(key, hasKey)
	}
	if !hasKey {
		l.observeNoKey(c, r)
		return nil
	}
	if l.call.LimitFunc != nil && !l.limitBeforeKey {
		limited = l.chooseRule(c, r, rule)
	}
	if !limited {
		return nil
	}
	cost := l.costOf(c)

	if d == nil {
		d = r.Add(&l.style)
	}
	r.Shown = false
	l.counter.Prepare(&d.Decision, storage.Take, key, rule, cost)
	l.counter.Count(context.Background(), &d.Decision)
	if l.counting.Observer != nil {
		l.observe(c, r, d)
	}
	return d
}

func (l *Limiter[C]) keyOf(c C, r *request.Record, buf []byte) ([]byte, bool) {
	if l.call.Key == nil {
		return keys.AppendDefault(buf, r), true
	}
	return l.call.Key(c, buf)
}

// chooseRule asks LimitFunc, and reports whether the request has a limit.
func (l *Limiter[C]) chooseRule(c C, r *request.Record, rule *limits.Rule) bool {
	asking := len(r.Asking)
	r.Asking = append(r.Asking, &l.style)
	limit := l.call.LimitFunc(c)
	r.Asking = r.Asking[:asking]
	if limit.Max == limits.Unlimited {
		return false
	}
	*rule = l.plan.RuleFor(limit, l.style.Name)
	return true
}

func (l *Limiter[C]) costOf(c C) int {
	if l.call.Cost != nil {
		if cost := l.call.Cost(c); cost >= 0 {
			return cost
		}
	}
	return 1
}
