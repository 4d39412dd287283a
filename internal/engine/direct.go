package limiter

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/storage"
)

// ErrNoKey is the error for the zero [Key].
var ErrNoKey = errors.New("limiter: the Key is empty")

var noLimit = Result{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt}

func (d *decision) result() Result {
	r := Result{
		Allowed: !d.Stopped(), Limit: int(d.Op.Max), Remaining: int(d.Result.Remaining),
		Window: time.Duration(d.Op.Window) * time.Millisecond, Reset: time.Duration(d.ResetIn()) * time.Millisecond,
		Degraded: d.Err != nil,
	}
	if !r.Allowed {
		r.RetryAfter = time.Duration(d.retryAfter()) * time.Millisecond
	}
	return r
}

// ResultOf returns the Result of the last limiter that counted this request,
// if any did. In a LimitReached handler that is the refusal.
func ResultOf(c *fiber.Ctx) (Result, bool) {
	if x := exchangeOf(c); x != nil && len(x.decisions) > 0 {
		return x.decisions[len(x.decisions)-1].result(), true
	}
	return Result{}, false
}

// Peek returns the standing of the request's key, and uses nothing up.
func (l *Limiter) Peek(c *fiber.Ctx) (Result, error) { return l.forRequest(c, storage.Peek) }

// Reset clears the count of the request's key, as after a good login. It
// returns an error if the store could not be cleared.
func (l *Limiter) Reset(c *fiber.Ctx) (Result, error) { return l.forRequest(c, storage.Reset) }

// TakeKey counts one event outside HTTP, such as a WebSocket message or a job.
// The limit is the Config's Max and window, unless one is given. The error is
// for an empty key, an ended ctx, or a store that fails under [FailClosed].
func (l *Limiter) TakeKey(ctx context.Context, key Key, limit ...Limit) (Result, error) {
	return l.forKey(ctx, storage.Take, key, limit)
}

// PeekKey is like [Limiter.TakeKey], but uses nothing up.
func (l *Limiter) PeekKey(ctx context.Context, key Key, limit ...Limit) (Result, error) {
	return l.forKey(ctx, storage.Peek, key, limit)
}

// ResetKey clears a key's count. Each length of window has its own, so give the
// Limit if LimitFunc chose another window. It returns an error if the store
// could not be cleared.
func (l *Limiter) ResetKey(ctx context.Context, key Key, limit ...Limit) (Result, error) {
	return l.forKey(ctx, storage.Reset, key, limit)
}

func (l *Limiter) forRequest(c *fiber.Ctx, kind storage.Kind) (Result, error) {
	if l.off {
		return noLimit, nil
	}
	x := enter(c)
	defer x.leave(c)
	// The handler may since have changed what the key function reads.
	if counted := x.find(l); counted != nil {
		d := *counted
		d.Op.Kind, d.Op.Cost, d.Op.Now = kind, 1, l.counter.Now()
		res, err := l.apply(context.Background(), &d)
		if kind == storage.Reset && err == nil {
			counted.Cleared(&d.Decision)
			x.written = false
		}
		return res, err
	}
	key, ok := l.cfg.Key(c, nil) // not x.buf: a LimitFunc may be calling, with its key there
	if !ok {
		return noLimit, nil
	}
	return l.forKey(context.Background(), kind, Key{string(key)}, []Limit{l.limitFor(c)})
}

func (l *Limiter) forKey(ctx context.Context, kind storage.Kind, key Key, limits []Limit) (Result, error) {
	limit := Limit{Max: l.cfg.Max, Window: l.cfg.Expiration}
	switch {
	case key == Key{}:
		return Result{}, ErrNoKey
	case len(limits) > 1:
		return Result{}, errors.New("limiter: give at most one Limit")
	case ctx.Err() != nil:
		return Result{}, ctx.Err()
	case len(limits) == 1:
		limit = l.complete(limits[0])
	}
	if l.off || limit.Max == unlimited {
		return noLimit, nil
	}
	d := decision{limiter: l}
	l.counter.Prepare(&d.Decision, kind, []byte(key.bytes), limit, 1)
	return l.apply(ctx, &d)
}

func (l *Limiter) apply(ctx context.Context, d *decision) (Result, error) {
	l.counter.Count(ctx, &d.Decision)
	if d.Err != nil && (ctx.Err() != nil || errors.Is(d.Err, errors.ErrUnsupported)) {
		return Result{}, d.Err
	}
	if d.Op.Kind == storage.Take && l.cfg.Observer != nil {
		e := Decision{Context: ctx}
		d.describe(&e)
		l.counter.Observer.Decision(&e)
	}
	res := d.result()
	if d.Err != nil && (d.Op.Kind == storage.Reset || !d.HasFigures() && !res.Allowed) {
		return res, fmt.Errorf("limiter %q: %w", l.cfg.Name, d.Err)
	}
	return res, nil
}
