package engine

import (
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/serving/request"
)

// refuse answers 429, or 503.
func (l *Limiter[C]) refuse(c C, r *request.Request, m *mount, refusal *counting.Decision) error {
	if l.fiber.Refusing != nil {
		l.fiber.Refusing(c)
	}
	d := answer.Styled{Style: &l.style, Decision: refusal}
	if d.Outcome == core.Refused && m.dueForCheck(d.At) {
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
	if l.wouldBeStored(r.Ctx) {
		return l.unstorable(r, d)
	}
	return nil
}

func (l *Limiter[C]) errorFor(d answer.Styled) error {
	switch {
	case d.Outcome == core.Unavailable:
		return l.fiber.NewError(fasthttp.StatusServiceUnavailable, answer.UnavailableMessage)
	case d.TooLargeFor(d.Lead):
		return l.fiber.NewError(fasthttp.StatusTooManyRequests, answer.TooLargeMessage)
	}
	return l.fiber.NewError(fasthttp.StatusTooManyRequests, l.message)
}

// wouldBeStored reports whether middleware in front would keep this refusal, and
// replay it to others or after the wait.
func (l *Limiter[C]) wouldBeStored(ctx *fasthttp.RequestCtx) bool {
	storing := l.fiber.StoresRefusals
	if ctx.IsGet() || ctx.IsHead() {
		storing &^= inspect.Idempotency // it leaves reads alone
	}
	if storing == 0 || storing&inspect.Linked() == 0 {
		return false
	}
	inFront := inspect.Calling()
	if inFront&inspect.Timeout != 0 { // its goroutine does not show what came before it
		inFront = inspect.Linked()
	}
	if inFront&inspect.Cache != 0 && string(ctx.Response.Header.Peek("X-Cache")) == "unreachable" {
		storing &^= inspect.Cache // it has marked a method that it leaves alone
	}
	return inFront&storing != 0
}

// unstorable turns a written refusal into an error, which that middleware passes on.
func (l *Limiter[C]) unstorable(r *request.Request, d answer.Styled) error {
	if !r.App.PlainErrors {
		return l.errorFor(d)
	}
	// Fiber's own ErrorHandler sends the message as the body.
	return l.fiber.NewError(r.Ctx.Response.StatusCode(), string(r.Ctx.Response.Body()))
}
