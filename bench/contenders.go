package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/gofiber/fiber/v2"
	fiber2limiter "github.com/gofiber/fiber/v2/middleware/limiter"
	fiber3 "github.com/gofiber/fiber/v3"
	fiber3limiter "github.com/gofiber/fiber/v3/middleware/limiter"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/sethvargo/go-limiter/memorystore"
	ulule "github.com/ulule/limiter/v3"
	ululememory "github.com/ulule/limiter/v3/drivers/store/memory"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	limiter3 "github.com/limiter/limiter/fiberv3"
)

const (
	window = time.Hour
	plenty = 1_000_000_000
)

// base is what a contender's time is measured against.
type base int

const (
	v2 base = iota
	v3
	direct // a call outside HTTP
)

// contender is an app with a limiter in front of an empty handler.
type contender struct {
	name    string
	base    base
	handler fasthttp.RequestHandler
}

func onV2(name string, cfg fiber.Config, middleware ...fiber.Handler) contender {
	app := fiber.New(cfg)
	app.Get("/api/:id", append(middleware, func(*fiber.Ctx) error { return nil })...)
	return contender{name: name, handler: app.Handler()}
}

func onV3(name string, middleware ...any) contender {
	return onV3With(name, fiber3.Config{}, middleware...)
}

func onV3With(name string, cfg fiber3.Config, middleware ...any) contender {
	app := fiber3.New(cfg)
	app.Get("/api/:id", middleware[0], append(middleware[1:], func(fiber3.Ctx) error { return nil })...)
	return contender{name: name, base: v3, handler: app.Handler()}
}

func next(c *fiber.Ctx) error  { return c.Next() }
func next3(c fiber3.Ctx) error { return c.Next() }

func ours3(cfg limiter3.Config) fiber3.Handler {
	cfg.Max, cfg.Expiration = cmp.Or(cfg.Max, plenty), window
	return limiter3.New(cfg)
}

func fiberV3(cfg fiber3limiter.Config) fiber3.Handler {
	cfg.Max, cfg.Expiration = cmp.Or(cfg.Max, plenty), window
	return fiber3limiter.New(cfg)
}

func ours(cfg limiter.Config) fiber.Handler {
	cfg.Max, cfg.Expiration = cmp.Or(cfg.Max, plenty), window
	return limiter.New(cfg)
}

func fiberV2(cfg fiber2limiter.Config) fiber.Handler {
	cfg.Max, cfg.Expiration = cmp.Or(cfg.Max, plenty), window
	return fiber2limiter.New(cfg)
}

// bothFibers puts Fiber's own limiters on stores from open, or in their own memory.
func bothFibers(limit int, open func() fiber3.Storage) []contender {
	return []contender{
		onV2("Fiber v2", fiber.Config{}, fiberV2(fiber2limiter.Config{Max: limit, Storage: open()})),
		onV3("Fiber v3", fiberV3(fiber3limiter.Config{Max: limit, Storage: open()})),
	}
}

type verdict struct {
	allowed          bool
	remaining, reset int64
}

// byHand makes middleware of a library that has none for Fiber.
func byHand(name string, limit int, take func(key string) (verdict, error)) contender {
	limitText := strconv.Itoa(limit)
	return onV2(name, fiber.Config{}, func(c *fiber.Ctx) error {
		v, err := take(c.IP())
		if err != nil {
			return err
		}
		c.Set("X-RateLimit-Limit", limitText)
		c.Set("X-RateLimit-Remaining", strconv.FormatInt(v.remaining, 10))
		c.Set("X-RateLimit-Reset", strconv.FormatInt(v.reset, 10))
		if !v.allowed {
			return c.SendStatus(fiber.StatusTooManyRequests)
		}
		return c.Next()
	})
}

func ululeOn(store ulule.Store, limit int) contender {
	l := ulule.New(store, ulule.Rate{Period: window, Limit: int64(limit)})
	return byHand("ulule", limit, func(key string) (verdict, error) {
		res, err := l.Get(context.Background(), key)
		return verdict{!res.Reached, res.Remaining, res.Reset}, err
	})
}

func memoryPeers(limit int) []contender {
	store := must(memorystore.New(&memorystore.Config{Tokens: uint64(limit), Interval: window}))
	return append(bothFibers(limit, func() fiber3.Storage { return nil }),
		ululeOn(ululememory.NewStore(), limit),
		byHand("sethvargo", limit, func(key string) (verdict, error) {
			_, remaining, reset, allowed, err := store.Take(context.Background(), key)
			return verdict{allowed, int64(remaining), int64(reset / 1e9)}, err
		}))
}

// scriptPeers are the peers that count in one script call.
func scriptPeers(limit int, connect func() redis.UniversalClient) []contender {
	rate := redis_rate.NewLimiter(connect())
	return []contender{
		ululeOn(must(ululeredis.NewStore(connect())), limit),
		byHand("redis_rate", limit, func(key string) (verdict, error) {
			res, err := rate.Allow(context.Background(), key, redis_rate.Limit{Rate: min(limit, 1000), Burst: limit, Period: window})
			if err != nil {
				return verdict{}, err
			}
			return verdict{res.Allowed > 0, int64(res.Remaining), int64(res.ResetAfter / time.Second)}, nil
		}),
	}
}

const expert = "rueidis script"

func rueidisScript(limit int, addrs ...string) contender {
	client := must(rueidis.NewClient(rueidis.ClientOption{InitAddress: addrs, DisableCache: true}))
	script := rueidis.NewLuaScript(`local n = redis.call('INCR', KEYS[1])
if n == 1 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {n, redis.call('PTTL', KEYS[1])}`)
	args := []string{strconv.FormatInt(window.Milliseconds(), 10)}
	return byHand(expert, limit, func(key string) (verdict, error) {
		reply, err := script.Exec(context.Background(), client, []string{"hand:" + key}, args).AsIntSlice()
		if err != nil {
			return verdict{}, err
		}
		return verdict{reply[0] <= int64(limit), max(int64(limit)-reply[0], 0), reply[1] / 1000}, nil
	})
}
