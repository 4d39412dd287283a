// Package limiter is rate-limiting middleware for Fiber v3. It counts requests
// by address, session, user or a key of your own, in process or in any
// gofiber/storage backend, and answers 429 past the limit.
//
//	app.Use(limiter.New(limiter.Config{Max: 60, Window: "1m"}))
//
// Most apps need only [New], and a [Config] with Max, Window, Key and perhaps Storage.
// For token buckets, monthly quotas and requests in flight, see [core.Limit]. To peek,
// reset, block or grant, use [NewLimiter]. [All] makes one decision of several limiters.
//
// For Fiber v2, import github.com/limiter/limiter.
package limiter

import (
	"github.com/gofiber/fiber/v3"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/engine"
	"github.com/limiter/limiter/standalone"
	"github.com/limiter/limiter/storage"
)

// Limiter is a [standalone.Limiter] together with its middleware. So it also has
// TakeKey, PeekKey, Inspect, Reserve, Claim, Wait, Grant, Block, Unblock, ResetKey, HashOf
// and Shutdown, which need no request.
//
// Shutting the app down also shuts the Limiter down.
type Limiter struct {
	*standalone.Limiter
	engine  *engine.Limiter[fiber.Ctx]
	handler fiber.Handler
}

// New returns the middleware for an app, a group or a route. It panics if the
// Config is invalid.
func New(config ...Config) fiber.Handler {
	l, err := newLimiter(engine.Only(config))
	if err != nil {
		panic(err)
	}
	return l.handler
}

// NewLimiter is like [New], but returns an error for an invalid Config, and a
// Limiter whose counts can be read, reset and used outside HTTP. The Config
// needs a Name or a LimitEnv.
func NewLimiter(config Config) (*Limiter, error) {
	if err := config.options().RequireName(); err != nil {
		return nil, err
	}
	return newLimiter(config)
}

func newLimiter(config Config) (l *Limiter, err error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	l = &Limiter{Limiter: new(standalone.Limiter)}
	l.handler = l.handle
	l.engine, err = engine.New(framework, config.options(), config.callbacks(), l.handler)
	if err != nil {
		return nil, err
	}
	counting.Attach(l.Limiter, l.engine.Counting())
	return l, nil
}

// Handler returns the middleware. It has one budget wherever it is mounted.
func (l *Limiter) Handler() fiber.Handler { return l.handler }

func (l *Limiter) handle(c fiber.Ctx) error {
	return l.engine.Serve(c, c.RequestCtx(), c.App().Server())
}

// Peek returns what is left for the request's key, and uses nothing.
func (l *Limiter) Peek(c fiber.Ctx) (Result, error) { return l.engine.PeekOrReset(c, storage.Peek) }

// Reset clears the counts, grants and lockouts of the request's key, for example after
// a good login. It returns an error if the store could not be cleared.
func (l *Limiter) Reset(c fiber.Ctx) (Result, error) { return l.engine.PeekOrReset(c, storage.Reset) }

// Hold returns what this limiter took for the request. It stays valid after the
// handler has returned, so a stream writer can settle it.
func (l *Limiter) Hold(c fiber.Ctx) (h Hold) {
	counting.AttachHold(&h, l.engine.Hold(c, &h.Result))
	return h
}

// Hold is a cost that has been taken, and that can be corrected once. It has the fields
// of a [core.Result]. See [standalone.Hold] for its method, Settle.
type Hold = standalone.Hold
