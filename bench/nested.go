package main

import (
	"context"
	"time"

	"github.com/gofiber/fiber/v2"
	fiber3 "github.com/gofiber/fiber/v3"

	"github.com/limiter/limiter"
	limiter3 "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/standalone"
)

// Each of the three counts by address, as each of Fiber's does.
var levels = []string{"user", "organization", "global"}

func allOfThree(through base, store fiber3.Storage) contender {
	var two []*limiter.Limiter
	var three []*limiter3.Limiter
	for _, name := range levels {
		two = append(two, must(limiter.NewLimiter(config{Name: name, Max: plenty, Expiration: window, Storage: store})))
		three = append(three, must(limiter3.NewLimiter(limiter3.Config{Name: name, Max: plenty, Expiration: window, Storage: store})))
	}
	if through == v3 {
		return onV3(us, limiter3.All(three...))
	}
	return onV2(us, fiber.Config{}, limiter.All(two...))
}

func nested(through base, l load, open opener) func() []figure {
	return func() []figure {
		store, addr := open()
		return l.compare(append([]contender{allOfThree(through, store)}, stackedPeers(through, addr)...)...)
	}
}

func nestedOutsideHTTP() []figure {
	var limiters []*standalone.Limiter
	for _, name := range levels {
		limiters = append(limiters, must(standalone.New(standalone.Config{Name: name, Max: plenty, Expiration: time.Hour})))
	}
	ctx := context.Background()
	together := called(us, func(text string) bool {
		key := standalone.CustomKey(text)
		return must(standalone.ReserveAll(ctx, limiters[0].Claim(key, 1), limiters[1].Claim(key, 1), limiters[2].Claim(key, 1)))[0].Allowed
	})
	inTurn := called("three calls of `Reserve`", func(text string) bool {
		key, allowed := standalone.CustomKey(text), true
		for _, l := range limiters {
			allowed = allowed && must(l.Reserve(ctx, key, 1)).Allowed
		}
		return allowed
	})
	return load{keys: 1000}.compare(together, inTurn)
}

func granting(l load, open opener) func() []figure {
	return func() []figure {
		store, _ := open()
		granter := must(limiter.NewLimiter(config{Name: "grants", Storage: store}))
		grant := called(us, func(key string) bool {
			return granter.Grant(context.Background(), limiter.CustomKey(key), 1, plain.limits[0]) == nil
		})
		return l.compare(grant, plain.contender(plain.name, direct, store))
	}
}
