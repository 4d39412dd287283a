// Package engine is a limiter for either Fiber. It calls the steps of a request
// in order: scope, key, limit, count, answer. A request starts at [Limiter.Serve].
package engine

import (
	"cmp"
	"errors"
	"reflect"
	"sync"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/serving/keyfunc"
	"github.com/limiter/limiter/internal/serving/scope"
	"github.com/limiter/limiter/internal/serving/web"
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
	site    string // the Name, or else the settings and the line that made it
	twin    int    // in a Prefork child, how many limiters of this site came before
	open    sync.Once
	counter *counting.Limiter

	alone middleware

	mu       sync.Mutex
	handlers []reflect.Value // its own, and each All's

	checks
	listing *listing[C] // nil unless a dashboard watches
}

// New checks a Config. handler is the front end's middleware for this limiter.
func New[C any](fiber *web.Fiber[C], o *Options, call Callbacks[C], handler func(C) error) (*Limiter[C], error) {
	o.Log, o.Prefork, o.Chooses, o.Refunds = fiber.Log, fiber.IsChild(), call.chooses(), o.refunds()
	counter, countingErr := counting.New(o.Options)
	inScope, scopeErr := scope.New(o.Methods, o.Exempt, o.Include, o.Exclude)
	if err := errors.Join(countingErr, call.check(o), scopeErr); err != nil {
		return nil, err
	}
	if generate := call.KeyGenerator; generate != nil {
		call.Key = keyfunc.By[C]{Fiber: fiber}.Func(func(c C) (string, bool) { return generate(c), true })
	}
	l := &Limiter[C]{
		fiber:          fiber,
		call:           call,
		scope:          inScope,
		selective:      counter.Plan.Off || inScope != nil || call.Next != nil,
		asks:           call.Key.Append != nil || call.chooses() || call.Cost != nil,
		limitBeforeKey: o.LimitBeforeKey,
		skipFailed:     o.SkipFailedRequests, skipSuccessful: o.SkipSuccessfulRequests,
		message: cmp.Or(o.Message, "Too Many Requests"), returnError: o.ReturnError,
		counter: counter,
	}
	l.runBy(&l.alone, handler)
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
