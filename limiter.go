// Package limiter is rate-limiting middleware for Fiber v2. It counts requests
// by address, session, user or a key of your own, in process or in any
// gofiber/storage backend, and answers 429 past the limit.
package limiter

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/internal/count"
	"github.com/limiter/limiter/storage"
)

// Limiter is one limit and its counters. It is safe for concurrent use, needs
// no Close, and never closes or resets the Storage it was given.
type Limiter struct {
	settings
	handler fiber.Handler
	origin  origin

	// An unnamed limiter learns its name, and so its counters, from its first request.
	bind    sync.Once
	counter *count.Counter

	mounted      atomic.Bool
	keyless      atomic.Int32
	proxyWarned  atomic.Bool
	limitWarning sync.Once
}

// New returns the middleware for an app, a group or a route. It panics if the
// Config is invalid.
func New(config ...Config) fiber.Handler {
	var cfg Config
	switch len(config) {
	case 0:
	case 1:
		cfg = config[0]
	default:
		panic(errors.New("limiter: New takes one Config; call it once for each limit"))
	}
	l, err := newLimiter(cfg)
	if err != nil {
		panic(err)
	}
	return l.handler
}

// NewLimiter is like [New], but returns an error for an invalid Config, and a
// Limiter whose counts can be read, reset and used outside HTTP. The Config
// needs a Name or a LimitEnv.
func NewLimiter(config Config) (*Limiter, error) {
	if config.name() == "" {
		return nil, invalid("Name", `""`, "NewLimiter needs a Name or a LimitEnv to identify its counters")
	}
	return newLimiter(config)
}

func newLimiter(config Config) (*Limiter, error) {
	s, err := config.resolve()
	if err != nil {
		return nil, err
	}
	l := &Limiter{settings: s, origin: newOrigin(&s, &config)}
	l.handler = l.handle
	if l.cfg.Name != "" {
		l.bind.Do(func() { l.open(l.cfg.Name, "name "+l.cfg.Name) })
	}
	return l, nil
}

// Handler returns the middleware. Wherever it is mounted it has one budget.
func (l *Limiter) Handler() fiber.Handler { return l.handler }

// handle is the request path: scope, key, hash, count, answer.
func (l *Limiter) handle(c *fiber.Ctx) error {
	if !l.mounted.Load() {
		l.mount(c.App())
	}
	x := enter(c)
	defer x.leave(c)

	if l.skips(c, x) {
		return c.Next()
	}
	key, ok := x.keyOf(c, l.cfg.Key)
	if l.keyless.Load() < keylessPatience {
		l.watchKeys(ok)
	}
	if !ok {
		l.observeNoKey(c)
		return c.Next()
	}
	limit := l.limitFor(c)
	if limit.Max == unlimited {
		return c.Next()
	}
	cost := l.costOf(c)

	d := x.add(l)
	l.counter.Prepare(&d.Decision, storage.Take, key, limit, cost)
	l.counter.Count(context.Background(), &d.Decision)
	if l.cfg.Observer != nil {
		l.observe(c, d)
	}

	switch {
	case d.Stopped():
		return l.refuse(c, x, d)
	case l.refunds:
		return l.nextThenRefund(c, x, d)
	}
	return c.Next()
}
