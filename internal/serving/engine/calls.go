package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/storage"
)

// The calls from inside a handler. The front ends document them.

var errRecursion = errors.New("limiter: Peek and Reset call the limiter's LimitFunc and key function, so those cannot call them")

// ResultOf returns the Result of the last limiter that counted a request.
func ResultOf(ctx *fasthttp.RequestCtx) (res core.Result, counted bool) {
	r := request.Of(ctx)
	if r == nil || len(r.Decisions) == 0 {
		return res, false
	}
	d := r.Last()
	d.Refresh()
	d.Summarize(&res)
	return res, true
}

// Hold returns what this limiter took for a request.
func (l *Limiter[C]) Hold(c C, res *core.Result) *counting.Hold {
	if r := request.Of(l.fiber.RequestCtx(c)); r != nil {
		if d := r.Find(&l.style); d != nil {
			d.Refresh()
			d.Summarize(res)
			r.Unsettled = true
			return d.Share()
		}
	}
	*res = counting.NoLimit
	return nil
}

// PeekOrReset does what kind says to the key of a request.
func (l *Limiter[C]) PeekOrReset(c C, kind storage.Kind) (core.Result, error) {
	if l.counter.Plan.Off {
		return counting.NoLimit, nil
	}
	r := request.Open(l.fiber.RequestCtx(c), l.fiber.App(c))
	if slices.Contains(r.Asking, &l.style) {
		return core.Result{}, errRecursion
	}
	d := counting.NewDecision()
	defer d.Free()
	counted := r.Find(&l.style)
	if counted != nil { // the handler may since have changed what the key function reads
		l.counter.Again(d, counted, kind, 1)
	} else if !l.prepareFor(c, r, d, kind) {
		return counting.NoLimit, nil
	}
	var res core.Result
	err := l.counter.Carry(context.Background(), d, &res)
	if kind == storage.Reset && counted != nil && err == nil {
		counted.Cleared(d)
		r.Shown = false
	}
	return res, err
}

// prepareFor readies d for a request that the limiter has not counted, and
// reports whether it has a key.
func (l *Limiter[C]) prepareFor(c C, r *request.Request, d *counting.Decision, kind storage.Kind) bool {
	asking := len(r.Asking)
	r.Asking = append(r.Asking, &l.style)
	defer func() { r.Asking = r.Asking[:asking] }()
	key, hasKey := l.keyOf(c, r, nil) // not r.Buf: another limiter's LimitFunc may be calling, with its key there
	if !hasKey {
		return false
	}
	chosen := l.counter.Plan.Defaults
	if l.call.chooses() {
		chosen = l.askForLimits(c, r, d)
	}
	l.counter.Prepare(d, kind, key, chosen, 1)
	return true
}
