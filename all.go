package limiter

import (
	"context"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/internal/serving/engine"
	"github.com/limiter/limiter/standalone"
)

// All returns middleware that admits a request only if it fits every one of up to 16
// limiters. If one refuses it, it uses none, and the one that refuses for longest answers.
// Each keeps its own key, cost, scope and Hold. All panics if a limiter is nil, if two
// have one Name, or if one counts in a storage.IncrementFunc.
//
// Use All for limits that differ in key or in cost, and Config.Limits for several on one
// key. It is one atomic step if the limiters all count in memory, in one Redis or in one
// SQL table. Elsewhere it checks them all, takes, and gives back if it loses a race.
func All(limiters ...*Limiter) fiber.Handler {
	engines := make([]*engine.Limiter[*fiber.Ctx], len(limiters))
	for i, l := range limiters {
		if l != nil {
			engines[i] = l.engine
		}
	}
	var all *engine.All[*fiber.Ctx]
	handler := func(c *fiber.Ctx) error { return all.Serve(c, c.Context(), c.App().Server()) }
	all, err := engine.NewAll(engines, handler)
	if err != nil {
		panic(err)
	}
	return handler
}

// Claim is a cost to take from one key, for [ReserveAll]. Make one with
// [standalone.Limiter.Claim]. See [standalone.Claim].
type Claim = standalone.Claim

// ReserveAll is [All] outside HTTP. See [standalone.ReserveAll].
func ReserveAll(ctx context.Context, claims ...Claim) ([]Hold, error) {
	return standalone.ReserveAll(ctx, claims...)
}
