package engine

import (
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/answer"
)

// Follow runs the handler, and gives the hit back if its outcome is one to skip.
// Counting first is what holds concurrent requests to the limit.
func (l *Limiter[C]) Follow(c C, v Visit, d *answer.Decision) error {
	if d == nil {
		return l.passPreflight(c, v)
	}
	ctx := v.record.Ctx
	preflight := v.mount.beforeCORS != nil && l.isPreflight(c, v)
	refund := l.skipFailed // stays so if the handler panics
	defer func() {
		if !refund {
			return
		}
		shows := !l.fiber.Abandoned(c)
		l.counter.Refund(&d.Decision, shows)
		if shows {
			v.record.Shown = false
		}
	}()
	err := l.fiber.Next(c)
	switch {
	case preflight && !l.fiber.Abandoned(c) && answeredByCORS(ctx):
		refund = true
	case !l.failed(c, ctx, err):
		refund = l.skipSuccessful
	}
	return err
}

func (l *Limiter[C]) failed(c C, ctx *fasthttp.RequestCtx, err error) bool {
	switch {
	case l.fiber.Abandoned(c): // the handler still has c, so Config.Failed cannot
		timeout := ctx.LastTimeoutErrorResponse()
		return timeout == nil || timeout.StatusCode() >= fasthttp.StatusBadRequest
	case l.call.Failed != nil:
		return l.call.Failed(c, err)
	case err != nil:
		return l.fiber.StatusOf(err) >= fasthttp.StatusBadRequest
	}
	return ctx.Response.StatusCode() >= fasthttp.StatusBadRequest
}
