package engine

import (
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/keyfunc"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/storage"
)

// Serve counts a request, if it is one to count, and then refuses it or runs the handler.
// server stands for c.App().
func (l *Limiter[C]) Serve(c C, ctx *fasthttp.RequestCtx, server *fasthttp.Server) (err error) {
	r := request.Enter(ctx)
	defer func() { l.leave(c, r, err) }()

	m := l.mountIn(c, server, &l.alone)
	r.SetApp(m.App)
	if l.selective && l.skips(c, r) {
		return l.fiber.Next(c)
	}
	if len(r.Decisions) > 0 {
		if earlier := r.Recall(&l.style); earlier != nil && earlier.Stopped() {
			return l.refuse(c, r, m, earlier)
		} else if earlier != nil {
			return l.fiber.Next(c)
		}
	}
	d := r.Spare(0)
	if !l.prepare(c, r, m, d) {
		return l.fiber.Next(c)
	}
	l.counter.Decide(d)
	kept := l.keep(c, r, d)
	switch {
	case d.Stopped():
		return l.refuse(c, r, m, d)
	case kept && l.follows(r, d):
		return l.follow(c, r, d, nil)
	}
	return l.fiber.Next(c)
}

// leave has the outermost limiter write the headers, unless a timeout has
// left the handler running, with r in its reach.
func (l *Limiter[C]) leave(c C, r *request.Request, err error) {
	if !l.abandoned(c) || l.fiber.RequestCtx(c).LastTimeoutErrorResponse() == nil {
		r.Leave(err, l.fiber.StatusOf)
	}
}

func (l *Limiter[C]) abandoned(c C) bool { return l.fiber.Abandoned != nil && l.fiber.Abandoned(c) }

func (l *Limiter[C]) skips(c C, r *request.Request) bool {
	return l.counter.Plan.Off ||
		l.scope != nil && !l.scope.Covers(r, l.fiber.Method(c), l.fiber.Path(c)) ||
		l.call.Next != nil && l.call.Next(c)
}

// prepare readies d to count the request, and reports whether it is one to count.
func (l *Limiter[C]) prepare(c C, r *request.Request, m *mount, d *counting.Decision) bool {
	var key []byte
	chosen, cost := l.counter.Plan.Defaults, 1
	if l.asks || l.checksKeys() {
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

// keep adds d to the request's Decisions and reports it. It returns false for
// an unlimited request that was admitted, which has nothing to show.
func (l *Limiter[C]) keep(c C, r *request.Request, d *counting.Decision) bool {
	if !d.Counted() {
		for _, tap := range l.counter.Observer.Taps() {
			d.Tally(tap, false)
		}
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
