package engine

import (
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/request"
)

// Refuse answers 429, or 503.
func (l *Limiter[C]) Refuse(c C, v Visit) error {
	r, m := v.record, v.mount
	d := answer.Decision{Style: &l.style, Decision: v.decision}
	looks := m.dueForALook(d.At)
	if looks && d.Outcome == core.Refused {
		l.checkRefusedPeer(r)
	}
	response := &r.Ctx.Response
	r.Writer.Refuse(&response.Header, d, r.Decisions)
	r.Shown = true

	switch {
	case l.returnError:
		return l.errorFor(d)
	case l.call.LimitReached == nil || d.Outcome == core.Unavailable:
		r.Writer.Body(response, d)
	default:
		if err := l.call.LimitReached(c); err != nil {
			return err
		}
	}
	if (looks || m.mayStore.Load()) && l.wouldBeStored(r.Ctx, m) {
		return l.unstorable(r, d)
	}
	return nil
}

func (l *Limiter[C]) errorFor(d answer.Decision) error {
	if d.Outcome == core.Unavailable {
		return l.fiber.NewError(fasthttp.StatusServiceUnavailable, answer.UnavailableMessage)
	}
	return l.fiber.NewError(fasthttp.StatusTooManyRequests, l.message)
}

// wouldBeStored reports whether middleware in front would keep this refusal, and
// replay it to others or after the wait.
func (l *Limiter[C]) wouldBeStored(ctx *fasthttp.RequestCtx, m *mount) bool {
	inFront := inspect.Calling() & l.fiber.StoresRefusals
	if inFront == 0 {
		return false
	}
	m.mayStore.Store(true)
	// The cache marks a method that it leaves alone. Idempotency leaves reads alone.
	cached := inFront&inspect.Cache != 0 && string(ctx.Response.Header.Peek("X-Cache")) != "unreachable"
	return cached || inFront&inspect.Idempotency != 0 && !ctx.IsGet() && !ctx.IsHead()
}

// unstorable turns a written refusal into an error, which that middleware passes on.
func (l *Limiter[C]) unstorable(r *request.Record, d answer.Decision) error {
	if !r.App.PlainErrors {
		return l.errorFor(d)
	}
	// Fiber's own ErrorHandler sends the message as the body.
	return l.fiber.NewError(r.Ctx.Response.StatusCode(), string(r.Ctx.Response.Body()))
}
