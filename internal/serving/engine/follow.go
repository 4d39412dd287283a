package engine

import (
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/ongoing"
	"github.com/limiter/limiter/internal/serving/request"
)

// follows reports whether the handler's outcome matters to d.
func (l *Limiter[C]) follows(r *request.Request, d *counting.Decision) bool {
	return l.skipFailed || l.skipSuccessful || d.HoldsSlots() || isPreflight(&r.Ctx.Request.Header)
}

// next runs the handler, and has each of members follow it.
func (l *Limiter[C]) next(c C, r *request.Request, members []member[C]) error {
	if len(members) == 0 {
		return l.fiber.Next(c)
	}
	return members[0].follow(c, r, members[0].decision, members[1:])
}

// follow runs the handler, by way of inner. Then it gives the cost back if the outcome is one
// to skip, and frees any slots. Counting first is what holds concurrent requests to the limit.
func (l *Limiter[C]) follow(c C, r *request.Request, d *counting.Decision, inner []member[C]) error {
	ctx := r.Ctx
	r.Unsettled = true
	preflight := isPreflight(&ctx.Request.Header)
	refund, goesOn := l.skipFailed, false // and stay so if the handler panics
	defer func() {
		if refund {
			d.Refund()
		}
		if !goesOn {
			d.ReleaseSlots()
		}
	}()
	if l.fiber.Abandoned != nil { // a timeout may leave the handler running
		d.ExpectRefund()
	}
	err := l.next(c, r, inner)
	if l.timedOut(c, ctx) { // the handler may still be using c and r
		refund = l.skipsOutcome(ctx.LastTimeoutErrorResponse().StatusCode() >= fasthttp.StatusBadRequest)
		l.checkTimeoutOrder(c, d)
		return err
	}
	switch {
	case preflight && answeredByCORS(ctx):
		refund = true
	case l.skipFailed || l.skipSuccessful:
		refund = l.skipsOutcome(l.failed(c, ctx, err))
	}
	if refund {
		r.Shown = false
	}
	goesOn = d.HoldsSlots() && ongoing.Is(ctx)
	if goesOn {
		ongoing.AtEnd(l.fiber.Context(c), ctx, d.Share().ReleaseSlots)
	}
	return err
}

// timedOut reports whether the client gets a timeout's answer in place of the handler's.
func (l *Limiter[C]) timedOut(c C, ctx *fasthttp.RequestCtx) bool {
	if l.fiber.Abandoned != nil && !l.fiber.Abandoned(c) {
		if _, pending := l.fiber.Context(c).Deadline(); pending {
			return false // a timeout in front may be writing its answer just now
		}
	}
	return ctx.LastTimeoutErrorResponse() != nil
}

func (l *Limiter[C]) skipsOutcome(failed bool) bool {
	if failed {
		return l.skipFailed
	}
	return l.skipSuccessful
}

func (l *Limiter[C]) failed(c C, ctx *fasthttp.RequestCtx, err error) bool {
	switch {
	case l.call.Failed != nil:
		return l.call.Failed(c, err)
	case err != nil:
		return l.fiber.StatusOf(err) >= fasthttp.StatusBadRequest
	}
	return ctx.Response.StatusCode() >= fasthttp.StatusBadRequest
}
