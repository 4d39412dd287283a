package engine

import (
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/answer"
	"github.com/limiter/limiter/internal/request"
)

func (l *Limiter[C]) describe(e *core.Decision, d answer.Decision) {
	e.Time = time.UnixMilli(d.Now)
	e.Limiter, e.Backend = l.style.Name, l.counter.Backend()
	e.Outcome, e.Result = d.Outcome, d.Summary()
	e.Key, e.StorageTime = core.KeyHash(d.Parts[0].Hash), d.Took
}

func (l *Limiter[C]) observe(c C, r *request.Record, d answer.Decision) {
	var e core.Decision
	l.describe(&e, d)
	l.report(c, r, &e)
}

func (l *Limiter[C]) observeNoKey(c C, r *request.Record) {
	if l.counting.Observer == nil {
		return
	}
	e := core.Decision{Time: time.UnixMilli(l.counter.Now()), Limiter: l.style.Name, Backend: l.counter.Backend(), Outcome: core.NoKey}
	e.Allowed, e.Name = true, l.style.Name
	if !l.call.chooses() {
		first := &l.plan.Defaults[0]
		e.Limit, e.Remaining, e.Window = int(first.Size()), int(first.Size()), first.Limit.Window
	}
	l.report(c, r, &e)
}

func (l *Limiter[C]) report(c C, r *request.Record, e *core.Decision) {
	e.Client, e.Context = r.Client().Addr, l.fiber.Context(c)
	e.Method, e.Path = l.fiber.Method(c), l.fiber.Path(c)
	l.counting.Observer.Decision(e)
}
