package engine

import (
	"github.com/valyala/fasthttp"
)

// Follow runs the handler, and gives the hit back if its outcome is one to skip.
// Counting first is what holds concurrent requests to the limit.
func (l *Limiter[C]) Follow(c C, v Visit) error {
	d := v.decision
	if d == nil {
		return l.passPreflight(c, v)
	}
	ctx := v.record.Ctx
	refund := l.skipFailed // stays so if the handler panics
	defer func() {
		if refund {
			d.Refund()
		}
		if l.abandoned(c) { // the response has gone, and the Record will never be closed
			d.ReleaseSlots()
		} else if refund {
			v.record.Shown = false
		}
	}()
	err := l.fiber.Next(c)
	switch {
	case v.preflight && !l.abandoned(c) && answeredByCORS(ctx):
		refund = true
	case (l.skipFailed || l.skipSuccessful) && !l.failed(c, ctx, err):
		refund = l.skipSuccessful
	}
	return err
}

func (l *Limiter[C]) failed(c C, ctx *fasthttp.RequestCtx, err error) bool {
	switch {
	case l.abandoned(c): // the handler still has c, so Config.Failed cannot
		timeout := ctx.LastTimeoutErrorResponse()
		return timeout == nil || timeout.StatusCode() >= fasthttp.StatusBadRequest
	case l.call.Failed != nil:
		return l.call.Failed(c, err)
	case err != nil:
		return l.fiber.StatusOf(err) >= fasthttp.StatusBadRequest
	}
	return ctx.Response.StatusCode() >= fasthttp.StatusBadRequest
}
