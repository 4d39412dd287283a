// Package standalone is the limiter without HTTP, for workers, admin tools and other
// servers. It links neither Fiber nor fasthttp, and logs through log/slog. In a
// store, it shares its counts with the Fiber middleware that has the same Name.
//
// Use [Limiter.TakeKey] for events that cost 1, [Limiter.Reserve] for any other cost or for
// work in flight, [Limiter.Wait] to wait for room, and [ReserveAll] for several keys at once.
package standalone

import (
	"context"
	"slices"
	"time"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/storage"
)

type (
	limiterLink = counting.Link[counting.Limiter]
	claimLink   = counting.Link[counting.Claim]
	holdLink    = counting.Link[counting.Hold]
)

// Limiter is some limits and their counts. It is safe for concurrent use. It never
// closes or resets the Storage that it was given.
//
// Where a method takes limits, they replace the Config's for that call. If the
// middleware has a LimitFunc or a LimitsFunc, pass what it returns for the key.
type Limiter struct{ limiterLink }

// New returns a Limiter, or an error if the Config is invalid. It does not wait for the store.
func New(config Config) (*Limiter, error) {
	options := config.options()
	if err := options.RequireName(); err != nil {
		return nil, err
	}
	inner, err := counting.New(options)
	if err != nil {
		return nil, err
	}
	inner.OpenByName(0)
	if inner.Observer.Watched() {
		inner.Observer.Enlist(counting.Listing{Limiter: inner, Kind: keys.GivenKind})
	}
	return &Limiter{counting.LinkTo(inner)}, nil
}

func (l *Limiter) inner() *counting.Limiter { return counting.Follow(l.limiterLink) }

// TakeKey counts one event, such as a WebSocket message or a job.
//
// A refusal is not an error. The error is for an empty key, an ended ctx, or a
// store that fails under [FailClosed].
func (l *Limiter) TakeKey(ctx context.Context, key Key, limits ...Limit) (result Result, err error) {
	err = l.inner().ForKey(ctx, storage.Take, key, limits, &result)
	return result, err
}

// PeekKey is like [Limiter.TakeKey], but uses nothing.
func (l *Limiter) PeekKey(ctx context.Context, key Key, limits ...Limit) (result Result, err error) {
	err = l.inner().ForKey(ctx, storage.Peek, key, limits, &result)
	return result, err
}

// Inspect is like [Limiter.PeekKey], but returns the standing under each limit, in order.
func (l *Limiter) Inspect(ctx context.Context, key Key, limits ...Limit) ([]Result, error) {
	return l.inner().Inspect(ctx, key, limits)
}

// ResetKey clears all of a key's counts and grants, under every limit, and ends a block or a
// lockout. The limits only say what the Result is about. It returns an error if the
// store could not be cleared.
func (l *Limiter) ResetKey(ctx context.Context, key Key, limits ...Limit) (result Result, err error) {
	err = l.inner().ForKey(ctx, storage.Reset, key, limits, &result)
	return result, err
}

// Block refuses a key for d, under every limit and on every instance. It never
// shortens a block or a wait. If the store fails, Block returns an error: the key is
// then blocked in this process, and elsewhere once the store is back.
func (l *Limiter) Block(ctx context.Context, key Key, d time.Duration) error {
	return l.inner().Block(ctx, key, d)
}

// Unblock ends a block or a lockout, forgets the earlier lockouts, and keeps the
// counts. It returns an error if the store could not be changed.
func (l *Limiter) Unblock(ctx context.Context, key Key) error {
	return l.inner().ForKey(ctx, storage.Unblock, key, nil, new(Result))
}

// Wait blocks until the key is admitted, and takes cost. Waiters in one process go
// in order. Wait fails at once, and uses nothing, if the cost can never fit, or if it
// would miss the deadline of ctx even as the first in line.
func (l *Limiter) Wait(ctx context.Context, key Key, cost int, limits ...Limit) error {
	return l.inner().Wait(ctx, key, cost, limits)
}

// Reserve is [Limiter.TakeKey] with a cost, which can be an estimate. Check the
// Hold's Allowed, and call its Settle when the true cost is known.
func (l *Limiter) Reserve(ctx context.Context, key Key, cost int, limits ...Limit) (h Hold, err error) {
	held, err := l.inner().Reserve(ctx, key, cost, limits, &h.Result)
	h.holdLink = counting.LinkTo(held)
	return h, err
}

// Claim returns a cost to take from a key, for [ReserveAll]. It takes nothing by itself.
func (l *Limiter) Claim(key Key, cost int, limits ...Limit) Claim {
	return Claim{counting.LinkTo(&counting.Claim{Limiter: l.inner(), Key: key, Cost: cost, Limits: slices.Clone(limits)})}
}

// Claim is a cost to take from one key of one limiter. Make it with [Limiter.Claim].
type Claim struct{ claimLink }

// ReserveAll is [Limiter.Reserve] for up to 16 claims: it takes all of them, or none.
// There is a Hold for each. After a refusal, every Hold has the Result of the claim that
// refuses for longest, whose Limiter says which that is.
func ReserveAll(ctx context.Context, claims ...Claim) ([]Hold, error) {
	inner := make([]*counting.Claim, len(claims))
	for i, claim := range claims {
		inner[i] = counting.Follow(claim.claimLink)
	}
	reserved, err := counting.ReserveAll(ctx, inner)
	holds := make([]Hold, len(claims))
	for i, r := range reserved {
		holds[i] = Hold{r.Result, counting.LinkTo(r.Hold)}
	}
	return holds, err
}

// Grant raises one limit by amount for this key, until its window or period ends. Grants
// add up. Pass the Limit as the key's plan has it. It cannot be a bucket, or InFlight.
//
// If the store fails, Grant returns an error and does not try again. The store may still
// have got the call, so read Result.Granted before you repeat it.
func (l *Limiter) Grant(ctx context.Context, key Key, amount int, limit Limit) error {
	return l.inner().Grant(ctx, key, amount, limit)
}

// HashOf returns the hash that events, logs and the dashboard show for a key. The
// limits matter only on a [storage.IncrementFunc].
func (l *Limiter) HashOf(key Key, limits ...Limit) (KeyHash, error) {
	return l.inner().HashOf(key, limits)
}

// Shutdown frees this process's slots and prepaid units, writes back what it counted while
// the store was down, and waits for OnThreshold and for calls whose contexts ended. It keeps
// trying until ctx ends, and then says what was left. Call it when no more work is coming.
// The Limiter still works afterwards.
func (l *Limiter) Shutdown(ctx context.Context) error { return l.inner().Shutdown(ctx) }

// Hold is a cost that has been taken, and that can be corrected once. It has the
// fields of a [core.Result].
type Hold struct {
	Result
	holdLink
}

// Settle replaces the cost by the true one, and frees any slot under an InFlight
// limit. Less is given back. More is charged even past the limit: a window keeps
// that debt until it ends, and a bucket until it has refilled.
//
// Only the first call counts, and a Hold that took nothing ignores it. If the store
// fails or ctx ends, the change is written later. A negative cost is an error.
func (h Hold) Settle(ctx context.Context, cost int) error {
	return counting.Follow(h.holdLink).Settle(ctx, cost)
}
