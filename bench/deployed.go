package main

import (
	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cors"
	fiber2limiter "github.com/gofiber/fiber/v2/middleware/limiter"
	"github.com/gofiber/fiber/v2/middleware/recover"
	fiber3 "github.com/gofiber/fiber/v3"
	cors3 "github.com/gofiber/fiber/v3/middleware/cors"
	fiber3limiter "github.com/gofiber/fiber/v3/middleware/limiter"
	recover3 "github.com/gofiber/fiber/v3/middleware/recover"
	"github.com/valyala/fasthttp"

	limiter3 "github.com/limiter/limiter/fiberv3"
)

// A deployment is two apps in one process, behind a proxy, each with recover and
// cors in front of its limiter. Requests go to the two in turn.

const proxies = "10.0.0.0/8"

func deployedV2(name string, limit func() fiber.Handler) contender {
	cfg := fiber.Config{ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true, TrustedProxies: []string{proxies}}
	return inTurn(func() contender { return onV2(name, cfg, recover.New(), cors.New(), limit()) })
}

func deployedV3(name string, limit func() fiber3.Handler) contender {
	cfg := fiber3.Config{ProxyHeader: "X-Forwarded-For", TrustProxy: true, TrustProxyConfig: fiber3.TrustProxyConfig{Proxies: []string{proxies}}}
	return inTurn(func() contender { return onV3With(name, cfg, recover3.New(), cors3.New(), limit()) })
}

// inTurn is for one caller.
func inTurn(open func() contender) contender {
	both, turn := [2]contender{open(), open()}, 0
	c := both[0]
	c.handler = func(ctx *fasthttp.RequestCtx) {
		turn++
		both[turn%2].handler(ctx)
	}
	return c
}

func deployed(version base, refused bool) func() []figure {
	return func() []figure {
		l, limit := load{keys: 1000, forwarded: true, refused: refused}, plenty
		if refused {
			l.keys, limit = 1, 1
		}
		l.baselines = []contender{deployedV2("", func() fiber.Handler { return next }), deployedV3("", func() fiber3.Handler { return next3 })}
		if version == v3 {
			return l.compare(
				deployedV3(us, func() fiber3.Handler { return ours3(limiter3.Config{Max: limit}) }),
				deployedV3("Fiber v3", func() fiber3.Handler { return fiberV3(fiber3limiter.Config{Max: limit}) }))
		}
		return l.compare(
			deployedV2(us, func() fiber.Handler { return ours(config{Max: limit}) }),
			deployedV2("Fiber v2", func() fiber.Handler { return fiberV2(fiber2limiter.Config{Max: limit}) }))
	}
}
