package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/gofiber/fiber/v2"
	fiber2limiter "github.com/gofiber/fiber/v2/middleware/limiter"
	fiber3 "github.com/gofiber/fiber/v3"
	fiber3limiter "github.com/gofiber/fiber/v3/middleware/limiter"
	"github.com/redis/go-redis/v9"
	"github.com/valyala/fasthttp"
	"golang.org/x/time/rate"

	"github.com/limiter/limiter"
	limiter3 "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/internal/testserver"
)

// feature is a kind of limit, measured through each way to call it and on each store.
type feature struct {
	name    string
	limits  []limiter.Limit
	lockout []time.Duration
	settles bool
	// thresholds and prepay set those fields of the Config.
	thresholds []int
	prepay     bool
	// peers returns those that do the same work, if any do. addr is Redis's, or "" in process.
	peers func(through base, addr string) []contender
}

var (
	plain    = feature{name: "plain limiter", limits: []limiter.Limit{{Max: plenty, Window: window}}}
	features = []feature{
		{name: "Bucket", limits: []limiter.Limit{{Max: 1000, Window: window, Burst: 1e8}}, peers: bucketPeers},
		{name: "Three limits", limits: []limiter.Limit{{Max: plenty, Window: time.Minute}, {Max: plenty, Window: window}, {Max: plenty, Window: 24 * window}}, peers: stackedPeers},
		{name: "Calendar month", limits: []limiter.Limit{{Max: plenty, Period: limiter.Month}}},
		{name: "Billing date, overage and thresholds", thresholds: []int{80, 100}, limits: []limiter.Limit{
			{Max: plenty, Period: limiter.Month, Anchor: time.Date(2024, 1, 31, 9, 30, 0, 0, time.UTC), Soft: true},
		}},
		{name: "`Prepay`", limits: plain.limits, prepay: true},
		{name: "In flight", limits: []limiter.Limit{{Max: 1000, InFlight: true}}},
		{name: "`Settle`", limits: plain.limits, settles: true},
		{name: "Locked-out flood", limits: []limiter.Limit{{Max: 1, Window: window}}, lockout: []time.Duration{window}},
	}
)

// contender returns f behind a Fiber, or as a call outside HTTP.
func (f feature) contender(name string, through base, store fiber3.Storage) contender {
	ctx := context.Background()
	var tell func(limiter.Threshold)
	if f.thresholds != nil {
		tell = func(limiter.Threshold) {}
	}
	if through == v3 {
		l := must(limiter3.NewLimiter(limiter3.Config{
			Name: f.name, Limits: f.limits, Lockout: f.lockout, Storage: store, Thresholds: f.thresholds, OnThreshold: tell, Prepay: f.prepay,
		}))
		if f.settles {
			return onV3(name, l.Handler(), func(c fiber3.Ctx) error { return l.Hold(c).Settle(ctx, 2) })
		}
		return onV3(name, l.Handler())
	}
	l := must(limiter.NewLimiter(config{
		Name: f.name, Limits: f.limits, Lockout: f.lockout, Storage: store, Thresholds: f.thresholds, OnThreshold: tell, Prepay: f.prepay,
	}))
	switch {
	case through == v2 && f.settles:
		return onV2(name, fiber.Config{}, l.Handler(), func(c *fiber.Ctx) error { return l.Hold(c).Settle(ctx, 2) })
	case through == v2:
		return onV2(name, fiber.Config{}, l.Handler())
	case f.settles || f.limits[0].InFlight:
		return called(name, func(key string) bool {
			hold := must(l.Reserve(ctx, limiter.CustomKey(key), 1))
			return hold.Settle(ctx, 2) == nil && hold.Allowed
		})
	}
	return called(name, func(key string) bool { return must(l.TakeKey(ctx, limiter.CustomKey(key))).Allowed })
}

// called makes a contender of a call outside HTTP. Its key is the caller's address.
func called(name string, take func(key string) bool) contender {
	return contender{name: name, base: direct, handler: func(ctx *fasthttp.RequestCtx) {
		if !take(string(ctx.RemoteIP())) {
			ctx.SetStatusCode(fiber.StatusTooManyRequests)
		}
	}}
}

// bucketPeers keeps x/time/rate's limiters in a map behind a mutex, as its users do.
func bucketPeers(through base, addr string) []contender {
	if addr != "" {
		return scriptPeers(plenty, func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: addr}) })[1:]
	}
	var mu sync.Mutex
	buckets := map[string]*rate.Limiter{}
	bucketOf := func(key string) *rate.Limiter {
		mu.Lock()
		defer mu.Unlock()
		if buckets[key] == nil {
			buckets[key] = rate.NewLimiter(rate.Every(window/1000), plenty)
		}
		return buckets[key]
	}
	if through == direct {
		return []contender{called("x/time/rate", func(key string) bool { return bucketOf(key).Allow() })}
	}
	return []contender{byHand("x/time/rate", plenty, func(key string) (verdict, error) {
		b, now := bucketOf(key), time.Now()
		allowed, left := b.AllowN(now, 1), b.TokensAt(now)
		return verdict{allowed, int64(left), int64((plenty - left) / float64(b.Limit()))}, nil
	})}
}

func stackedPeers(through base, addr string) []contender {
	var two []fiber.Handler
	var three []any
	for db := range 3 {
		var store fiber3.Storage
		if addr != "" {
			store = testserver.StorageOf(host, redis.NewClient(&redis.Options{Addr: addr, DB: 1 + db}))
		}
		two = append(two, fiberV2(fiber2limiter.Config{Storage: store}))
		three = append(three, fiberV3(fiber3limiter.Config{Storage: store}))
	}
	switch {
	case through == direct:
		return nil
	case through == v3 || addr != "": // v2's holds one lock over its round trips
		return []contender{onV3("three of Fiber v3's", three...)}
	}
	return []contender{onV2("three of Fiber v2's", fiber.Config{}, two...)}
}

// row measures f against its peers, or else against the plain limiter.
func (f feature) row(where string, through base, l load, open opener) row {
	hasPeers := f.peers != nil && where != onPostgresLabel && (through != direct || f.name == "Bucket")
	r := row{name: f.name + ", " + where, target: 0.5}
	if hasPeers {
		r.target = 2
	}
	r.run = func() []figure {
		store, addr := open()
		reference := plain
		if f.lockout != nil {
			l.refused, l.keys = true, 1
			reference.limits = f.limits
		}
		if hasPeers {
			return l.compare(append([]contender{f.contender(us, through, store)}, f.peers(through, addr)...)...)
		}
		return l.compare(f.contender(us, through, store), reference.contender(plain.name, through, store))
	}
	return r
}

const onPostgresLabel = "Postgres"

// opener starts a store. addr is Redis's, or "".
type opener func() (store fiber3.Storage, addr string)

func noStore() (fiber3.Storage, string) { return nil, "" }

func freshRedis() (fiber3.Storage, string) {
	addr := testserver.StartRedis(host).Addr
	return testserver.Storage(host, addr), addr
}

func freshPostgres() (fiber3.Storage, string) {
	store, _ := postgresStore(0)
	return store, ""
}

func featureRows() (all []row) {
	few, many := load{keys: 1000}, load{callers: 128, keys: 1000, round: 100 * time.Millisecond}
	for _, f := range features {
		all = append(all, f.row("v2", v2, few, noStore), f.row("v3", v3, few, noStore), f.row("outside HTTP", direct, few, noStore),
			f.row("Redis", v2, many, freshRedis), f.row(onPostgresLabel, v2, many, freshPostgres))
	}
	all = append(all,
		row{"`All` of three, outside HTTP", 0.5, nestedOutsideHTTP},
		row{"`All` of three, Redis, one caller", 0, nested(v2, load{keys: 100, round: 60 * time.Millisecond}, freshRedis)},
		row{"`All` of three, Postgres", 0, func() []figure {
			store, _ := freshPostgres()
			return many.compare(allOfThree(v2, store), plain.contender(plain.name, v2, store))
		}},
		row{"`Grant`, outside HTTP", 0.5, granting(few, noStore)}, row{"`Grant`, Redis", 0.5, granting(many, freshRedis)}, row{"`Grant`, Postgres", 0.5, granting(many, freshPostgres)})
	three := features[1]
	three.name, three.peers = "Three limits against one", nil
	all = append(all, three.row("Redis", v2, many, freshRedis))
	for _, n := range []int{10, 1000} {
		all = append(all, row{fmt.Sprintf("`ByRoute`, %d routes, v2", n), 0.5, byRouteV2(n)}, row{fmt.Sprintf("`ByRoute`, %d routes, v3", n), 0.5, byRouteV3(n)})
	}
	return append(all, row{"200 limiters on one client, Redis", 0.5, func() []figure {
		store, _ := freshRedis()
		var limiters []fiber.Handler
		for i := range 200 {
			limiters = append(limiters, ours(config{Name: fmt.Sprint(i), Storage: store}))
		}
		oneOfThem := func(c *fiber.Ctx) error { return limiters[int(c.Context().RemoteIP()[3])%len(limiters)](c) }
		return many.compare(onV2(us, fiber.Config{}, oneOfThem), plain.contender(plain.name, v2, store))
	}})
}

// routePaths ends with the one that the requests match, which is the worst place.
func routePaths(n int) (paths []string) {
	for i := 1; i < n; i++ {
		paths = append(paths, fmt.Sprintf("/api/area%d/:id", i))
	}
	return append(paths, "/api/:id")
}

func byRouteV2(n int) func() []figure {
	open := func(name string, first fiber.Handler) contender {
		app := fiber.New()
		app.Use(first, func(*fiber.Ctx) error { return nil }) // Fiber's own routing would drown the difference
		for _, path := range routePaths(n) {
			app.Get(path, func(*fiber.Ctx) error { return nil })
		}
		return contender{name: name, handler: app.Handler()}
	}
	return func() []figure {
		l := load{baselines: []contender{open("", next)}}
		return l.compare(open(us, ours(config{Key: limiter.ByRoute()})), open(plain.name, ours(config{})))
	}
}

func byRouteV3(n int) func() []figure {
	open := func(name string, first fiber3.Handler) contender {
		app := fiber3.New()
		app.Use(first, func(fiber3.Ctx) error { return nil })
		for _, path := range routePaths(n) {
			app.Get(path, func(fiber3.Ctx) error { return nil })
		}
		return contender{name: name, base: v3, handler: app.Handler()}
	}
	return func() []figure {
		l := load{baselines: []contender{open("", next3)}}
		return l.compare(open(us, ours3(limiter3.Config{Key: limiter3.ByRoute()})), open(plain.name, ours3(limiter3.Config{})))
	}
}
