package limiter

import (
	"errors"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/log"

	"github.com/limiter/limiter/internal/breaker"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

func (d *decision) describe(e *Decision) {
	l, outcome := d.limiter, Refused
	switch {
	case d.allowed():
		outcome = Admitted
	case l.cfg.DryRun:
		outcome = WouldRefuse
	case !d.judged():
		outcome = Unavailable
	}
	e.Time, e.Limiter, e.Backend, e.Outcome = time.UnixMilli(d.op.Now), l.counter.name, l.counter.backend, outcome
	e.Result, e.Key, e.StorageTime = d.result(), KeyHash(d.hash), d.took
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
	e := Decision{Time: time.UnixMilli(l.counter.now()), Limiter: l.counter.name, Backend: l.counter.backend, Outcome: NoKey}
	if e.Allowed = true; l.cfg.LimitFunc == nil {
		e.Limit, e.Remaining, e.Window = l.cfg.Max, l.cfg.Max, l.cfg.Expiration
	}
	l.report(c, &e)
}

func (l *Limiter) report(c *fiber.Ctx, e *Decision) {
	e.Client, e.Method, e.Path, e.Context = ClientIP(c), c.Method(), c.Path(), c.UserContext()
	l.cfg.Observer.OnDecision(*e)
}

// storeFailed reports err, if it is news, and returns it.
func (c *counter) storeFailed(err error) error {
	if err == nil || errors.Is(err, breaker.ErrDown) || errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if errors.Is(err, storage.ErrForeignValue) {
		c.foreignWarning.Do(func() {
			warn("%q found a value that is not a counter under one of its keys, and follows OnStorageError for that key; "+
				"check what else writes keys that start with %s", c.name, keyhash.Prefix)
		})
	}
	c.tell(StorageFailed, err)
	return err
}

func (c *counter) storeChanged(err error) {
	if err == nil {
		log.Infof("limiter: %q has its store (%s) back, and counts there again", c.name, c.backend)
		c.tell(StorageRecovered, nil)
		return
	}
	meanwhile := [...]string{FailLocal: "counts in this process", FailOpen: "admits every request", FailClosed: "answers 503"}
	warn("%q lost its store (%s), and %s until it is back: %q", c.name, c.backend, meanwhile[c.policy], err)
	c.tell(StorageDown, err)
}

func (c *counter) tell(kind StorageEventKind, err error) {
	if c.observer != nil {
		c.observer.OnStorage(StorageEvent{Limiter: c.name, Backend: c.backend, Kind: kind, Err: err})
	}
}
