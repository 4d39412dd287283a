// Package limiter is rate-limiting middleware for Fiber v3. It counts requests
// by address, session, user or a key of your own, in process or in any
// gofiber/storage backend, and answers 429 past the limit.
//
// For Fiber v2, import github.com/limiter/limiter.
package limiter

import (
	"context"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/internal/serving/engine"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/storage"
)

// Limiter is a limit and its counters. It is safe for concurrent use and needs
// no Close. It never closes or resets the Storage that it was given.
type Limiter struct {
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
	l = new(Limiter)
	l.handler = l.handle
	l.engine, err = engine.New(framework, config.options(), config.callbacks(), l.handler)
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Handler returns the middleware. It has one budget wherever it is mounted.
func (l *Limiter) Handler() fiber.Handler { return l.handler }

// handle is the request path.
func (l *Limiter) handle(c fiber.Ctx) (err error) {
	record := request.Enter(c.RequestCtx())
	defer func() {
		if !c.IsAbandoned() { // else the handler can still reach the record
			record.Leave(err, framework.StatusOf) // the outermost limiter writes the headers
		}
	}()

	switch step, visit := l.engine.Decide(c, c.App().Server(), record); step { // scope, key, limit, count
	case engine.Refuse:
		return l.engine.Refuse(c, visit)
	case engine.Follow:
		return l.engine.Follow(c, visit) // runs the handler, then perhaps refunds
	}
	return c.Next()
}

// Peek returns what is left for the request's key, and uses nothing.
func (l *Limiter) Peek(c fiber.Ctx) (Result, error) { return l.engine.ForRequest(c, storage.Peek) }

// Reset clears the count of the request's key, for example after a good login.
// It returns an error if the store could not be cleared.
func (l *Limiter) Reset(c fiber.Ctx) (Result, error) { return l.engine.ForRequest(c, storage.Reset) }

// TakeKey counts one event outside HTTP, such as a WebSocket message or a job.
// It uses the Config's limits. If you use LimitFunc or LimitsFunc, pass the
// limits that it returns for this key.
//
// A refusal is not an error. The error is for an empty key, an ended ctx, or a
// store that fails under [FailClosed].
func (l *Limiter) TakeKey(ctx context.Context, key Key, limits ...Limit) (result Result, err error) {
	err = l.engine.ForKey(ctx, storage.Take, key, limits, &result)
	return result, err
}

// PeekKey is like [Limiter.TakeKey], but uses nothing.
func (l *Limiter) PeekKey(ctx context.Context, key Key, limits ...Limit) (result Result, err error) {
	err = l.engine.ForKey(ctx, storage.Peek, key, limits, &result)
	return result, err
}

// ResetKey clears a key's counts for the given limits. Without any, it clears
// them for every limit that this Limiter has used since the program started. It
// also ends a block or a lockout. It returns an error if the store could not be cleared.
func (l *Limiter) ResetKey(ctx context.Context, key Key, limits ...Limit) (result Result, err error) {
	err = l.engine.ForKey(ctx, storage.Reset, key, limits, &result)
	return result, err
}

// Inspect is like [Limiter.PeekKey], but returns the standing under each limit, in order.
func (l *Limiter) Inspect(ctx context.Context, key Key, limits ...Limit) ([]Result, error) {
	return l.engine.Inspect(ctx, key, limits)
}

// HashOf returns the hash that events, logs and the dashboard show for a key. If
// you use LimitFunc or LimitsFunc, pass the limits that it returns for this key.
func (l *Limiter) HashOf(key Key, limits ...Limit) (KeyHash, error) {
	return l.engine.HashOf(key, limits)
}

// Block refuses a key for d, under every limit and on every instance. It never
// shortens a block or a wait. [Limiter.ResetKey] ends it. If the store fails, Block
// returns an error: the key is then blocked in this process, and elsewhere once
// the store is back.
func (l *Limiter) Block(ctx context.Context, key Key, d time.Duration) error {
	return l.engine.Block(ctx, key, d)
}

// Wait blocks until the key is admitted, and takes cost. Waiters in one process go
// in order. Wait fails at once, and uses nothing, if the cost can never fit or if
// the turn would come after the deadline of ctx.
func (l *Limiter) Wait(ctx context.Context, key Key, cost int, limits ...Limit) error {
	return l.engine.Wait(ctx, key, cost, limits)
}

// Reserve is [Limiter.TakeKey] with a cost, which can be an estimate. Check the
// Hold's Allowed, and call its Settle when the true cost is known.
func (l *Limiter) Reserve(ctx context.Context, key Key, cost int, limits ...Limit) (h Hold, err error) {
	h.hold, err = l.engine.Reserve(ctx, key, cost, limits, &h.Result)
	return h, err
}

// Hold returns what this limiter took for the request. It stays valid after the
// handler has returned, so a stream writer can settle it.
func (l *Limiter) Hold(c fiber.Ctx) (h Hold) {
	h.hold = l.engine.Hold(c, &h.Result)
	return h
}

// Hold is a cost that has been taken, and that can be corrected once.
type Hold struct {
	Result
	hold count.Hold
}

// Settle replaces the cost by the true one, and frees any slot under an InFlight
// limit. Less is given back. More is charged even past the limit: a window keeps
// that debt until it ends, and a bucket until it has refilled.
//
// Only the first call counts, and a Hold that took nothing ignores it. If the store
// fails or ctx ends, the change is written later. A negative cost is an error.
func (h Hold) Settle(ctx context.Context, cost int) error { return h.hold.Settle(ctx, cost) }
