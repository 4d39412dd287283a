package engine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/answer"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/limits"
	"github.com/limiter/limiter/internal/request"
	"github.com/limiter/limiter/storage"
)

var (
	noLimit = core.Result{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt}

	errNoDefault = errors.New("limiter: this limiter has a LimitFunc and no Max, so pass the Limit that applies to the key")
	errRecursion = errors.New("limiter: Peek and Reset call the limiter's LimitFunc and key function, so those cannot call them")
)

// ResultOf returns the Result of the last limiter that counted a request.
func ResultOf(ctx *fasthttp.RequestCtx) (core.Result, bool) {
	if d := request.Of(ctx).Last(); d != nil {
		return d.Summary(), true
	}
	return core.Result{}, false
}

// ForRequest peeks at or resets the key of a request.
func (l *Limiter[C]) ForRequest(c C, kind storage.Kind) (core.Result, error) {
	if l.plan.Off {
		return noLimit, nil
	}
	r := request.Open(l.fiber.Request(c), l.fiber.App(c))
	if slices.Contains(r.Asking, &l.style) {
		return core.Result{}, errRecursion
	}
	// The handler may since have changed what the key function reads.
	if counted := r.Find(&l.style); counted != nil {
		d := answer.Decision{Style: &l.style}
		l.counter.Again(&d.Decision, &counted.Decision, kind)
		res, err := l.apply(context.Background(), &d)
		if kind == storage.Reset && err == nil {
			counted.Cleared(&d.Decision)
			r.Shown = false
		}
		return res, err
	}

	asking := len(r.Asking)
	r.Asking = append(r.Asking, &l.style)
	defer func() { r.Asking = r.Asking[:asking] }()
	key, hasKey := l.keyOf(c, r, nil) // not r.Buf: another limiter's LimitFunc may be calling, with its key there
	rule := l.rule
	if !hasKey || l.call.LimitFunc != nil && !l.chooseRule(c, r, &rule) {
		return noLimit, nil
	}
	return l.count(context.Background(), kind, key, &rule)
}

// ForKey takes from, peeks at or resets a key.
func (l *Limiter[C]) ForKey(ctx context.Context, kind storage.Kind, key core.Key, given []core.Limit) (core.Result, error) {
	rule := l.rule
	switch {
	case key == core.Key{}:
		return core.Result{}, core.ErrNoKey
	case len(given) > 1:
		return core.Result{}, errors.New("limiter: give at most one Limit")
	case ctx.Err() != nil:
		return core.Result{}, ctx.Err()
	case l.plan.Off || len(given) == 1 && given[0].Max == limits.Unlimited:
		return noLimit, nil
	case len(given) == 1:
		rule = l.plan.RuleFor(given[0], l.style.Name)
	case l.plan.NoDefault && kind != storage.Reset:
		return core.Result{}, errNoDefault
	}
	bytes := []byte(keyhash.Key(key).Bytes())
	if kind == storage.Reset && len(given) == 0 {
		for _, used := range l.plan.Used() {
			if _, err := l.count(ctx, kind, bytes, &used); err != nil {
				return core.Result{}, err
			}
		}
	}
	return l.count(ctx, kind, bytes, &rule)
}

func (l *Limiter[C]) count(ctx context.Context, kind storage.Kind, key []byte, rule *limits.Rule) (core.Result, error) {
	d := answer.Decision{Style: &l.style}
	l.counter.Prepare(&d.Decision, kind, key, rule, 1)
	return l.apply(ctx, &d)
}

func (l *Limiter[C]) apply(ctx context.Context, d *answer.Decision) (core.Result, error) {
	l.counter.Count(ctx, &d.Decision)
	if d.Err != nil && (errors.Is(d.Err, ctx.Err()) || errors.Is(d.Err, errors.ErrUnsupported)) {
		return core.Result{}, d.Err
	}
	if d.Op.Kind == storage.Take && l.counting.Observer != nil {
		e := core.Decision{Context: ctx}
		l.describe(&e, d)
		l.counting.Observer.Decision(&e)
	}
	if d.Err != nil && (d.Op.Kind == storage.Reset || d.Outcome == core.Unavailable) {
		return d.Summary(), fmt.Errorf("limiter %q: %w", l.style.Name, d.Err)
	}
	return d.Summary(), nil
}
