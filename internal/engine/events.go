package limiter

import (
	"time"

	"github.com/gofiber/fiber/v2"
)

func (d *decision) describe(e *Decision) {
	l := d.limiter
	e.Time, e.Limiter, e.Backend, e.Outcome = time.UnixMilli(d.Op.Now), l.counter.Name, l.counter.Backend(), d.Outcome
	e.Result, e.Key, e.StorageTime = d.result(), KeyHash(d.Hash), d.Took
}

func (l *Limiter) observe(c *fiber.Ctx, d *decision) {
	var e Decision
	d.describe(&e)
	l.report(c, &e)
}

func (l *Limiter) observeNoKey(c *fiber.Ctx) {
	if l.cfg.Observer == nil {
		return
	}
	e := Decision{Time: time.UnixMilli(l.counter.Now()), Limiter: l.counter.Name, Backend: l.counter.Backend(), Outcome: NoKey}
	if e.Allowed = true; l.cfg.LimitFunc == nil {
		e.Limit, e.Remaining, e.Window = l.cfg.Max, l.cfg.Max, l.cfg.Expiration
	}
	l.report(c, &e)
}

func (l *Limiter) report(c *fiber.Ctx, e *Decision) {
	e.Client, e.Method, e.Path, e.Context = ClientIP(c), c.Method(), c.Path(), c.UserContext()
	l.counter.Observer.Decision(e)
}
