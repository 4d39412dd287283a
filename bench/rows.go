package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	fiberlog "github.com/gofiber/fiber/v2/log"
	fiber2limiter "github.com/gofiber/fiber/v2/middleware/limiter"
	fiber3 "github.com/gofiber/fiber/v3"
	fiber3limiter "github.com/gofiber/fiber/v3/middleware/limiter"
	"github.com/gofiber/storage/memory/v2"
	fiberredis "github.com/gofiber/storage/redis/v3"
	"github.com/redis/go-redis/v9"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	limiter3 "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/internal/testserver"
)

const us = "limiter"

// row is one kind of work. Its first figure is ours.
type row struct {
	name   string
	target float64 // ratio to the best peer, if it has one
	run    func() []figure
}

type config = limiter.Config

var (
	allCores  = load{callers: runtime.GOMAXPROCS(0), keys: 100_000}
	manyRedis = load{callers: 128, keys: 10_000, round: 150 * time.Millisecond}
)

var rows = slices.Concat(headline, others, featureRows(), keyRows())

// titles has each table's title, by the name of its first row.
var titles = map[string]string{
	headline[0].name:      "Against the fastest peer",
	others[0].name:        "Other settings and stores",
	featureRows()[0].name: "Each kind of limit",
	keyRows()[0].name:     "Key functions",
}

// headline is the rows that the manual has.
var headline = []row{
	{"In process, one key, v2", 1.8, inProcess(load{}, plenty)},
	{"In process, one key, v3", 2, inProcessV3(load{}, plenty)},
	{"100,000 keys, v2", 2.7, inProcess(load{keys: 100_000}, plenty)},
	{"100,000 keys, v3", 2.7, inProcessV3(load{keys: 100_000}, plenty)},
	{"100,000 keys on all cores, v3", 4, inProcessV3(allCores, plenty)},
	{"In a deployment, v3", 2, deployed(v3, false)},
	{"A refusal, v3", 1, inProcessV3(load{refused: true}, 1)},
	{"A refusal with the same answer, v3", 1.8, sameRefusal(v3)},
	{"`All` of three, v3", 2, nested(v3, load{keys: 1000}, noStore)},
	{"Heap per key at a million keys", 2.2, func() []figure { return heapPerKey(1e6, withOurs(config{}, memoryPeers(plenty))...) }},
	{"Prefork table, against Fiber's on Redis", 50, prefork},
	{"Redis, one caller", 0.95, onRedis(load{keys: 100, round: 60 * time.Millisecond}, config{}, 0)},
	{"Redis, 128 callers, 10,000 keys", 4, onRedis(manyRedis, config{}, 0)},
	{"Redis, 128 callers, one key", 10, onRedis(load{callers: 128, round: manyRedis.round}, config{}, 0)},
	{"Redis, a refused client floods", 20, onRedis(load{callers: 128, round: manyRedis.round, refused: true}, config{Max: 1}, 0)},
	{"Redis, `All` of three, 128 callers", 5, nested(v2, load{callers: 128, keys: 1000, round: manyRedis.round}, freshRedis)},
	{"Postgres, 128 callers, 10,000 keys", 2.5, onPostgres(load{callers: 128, keys: 10_000, round: 300 * time.Millisecond}, config{}, 0)},
	{"Postgres, 128 callers, one key", 30, onPostgres(load{callers: 128, round: 300 * time.Millisecond}, config{}, 0)},
	{"Postgres 1 ms away, 128 callers, 10,000 keys", 4, onPostgres(load{callers: 128, keys: 10_000, round: 300 * time.Millisecond}, config{}, time.Millisecond)},
	{"Another driver that answers at once", 0, onDriver(load{}, instantDriver)},
	{"`Prepay`, Redis, one caller, ten keys", 50, onRedis(load{keys: 10, round: manyRedis.round}, config{Prepay: true}, 0)},
	{"`Prepay`, Redis, 128 callers, one key", 30, onRedis(load{callers: 128, round: manyRedis.round}, config{Prepay: true}, 0)},
	{"`Prepay`, Postgres, one caller, one key", 100, onPostgres(load{round: 300 * time.Millisecond}, config{Prepay: true}, 0)},
	{"`Prepay`, Redis 1 ms away, Zipf keys", 2, zipf},
	{"`Prepay`, Redis, 10,000 quiet keys", 0.9, besideNoPrepay(load{keys: 10_000, round: manyRedis.round})},
}

var others = []row{
	{"100,000 keys on all cores, v2", 4, inProcess(allCores, plenty)},
	{"In a deployment, v2", 2, deployed(v2, false)},
	{"A refusal, v2", 1, inProcess(load{refused: true}, 1)},
	{"A refusal with the same answer, v2", 1.8, sameRefusal(v2)},
	{"A refusal in a deployment, v2", 1, deployed(v2, true)},
	{"A refusal in a deployment, v3", 1, deployed(v3, true)},
	{"`All` of three, v2", 2, nested(v2, load{keys: 1000}, noStore)},
	{"On gofiber/storage/memory", 1, onDriver(load{}, func() fiber3.Storage { return memory.New() })},
	{"rueidis, 128 callers, 10,000 keys", 1, onRueidis},
	{"`Prepay`, Redis, 128 callers, 10,000 keys", 0.9, besideNoPrepay(manyRedis)},
	{"IPv6, 100,000 keys", 0, inProcess(load{keys: 100_000, ipv6: true}, plenty)},
	{"Forwarded chain of 3", 0, forwarded(3)},
	{"Forwarded chain of 100", 0, forwarded(100)},
	{"1 path pattern", 0, alone(config{Include: patterns(1)}, load{})},
	{"200 path patterns", 0, alone(config{Include: patterns(200)}, load{})},
	{"Sliding window", 0, besideFiber(1, config{LimiterMiddleware: limiter.SlidingWindow{}}, fiber2limiter.Config{LimiterMiddleware: fiber2limiter.SlidingWindow{}})},
	{"Every request refunded", 0, besideFiber(1, config{SkipSuccessfulRequests: true}, fiber2limiter.Config{SkipSuccessfulRequests: true})},
	{"Three stacked limiters", 0, besideFiber(3, config{}, fiber2limiter.Config{})},
	{"IETF headers", 0, alone(config{Headers: limiter.IETFHeaders}, load{})},
	{"Dashboard's share, on all cores", 0, observing},
	{"Full table, evicting", 0, alone(config{MaxKeys: 100_000}, load{keys: 4e6})},
	{"Ten million keys", 0, alone(config{MaxKeys: 1e7}, load{keys: 1e7})},
	{"Slowest request on the way to a million keys", 0, growing},
	{"`Secret`, on gofiber/storage/memory", 0, func() []figure {
		return alone(config{Storage: memory.New(), Secret: []byte("secret")}, load{})()
	}},
	{"A driver that answers at once, 128 callers", 0, onDriver(load{callers: 128, keys: 10_000}, instantDriver)},
	{"A driver that takes 1 ms to read, 128 callers", 0, onDriver(load{callers: 128, keys: 200, round: manyRedis.round}, func() fiber3.Storage { return slowDriver{memory.New()} })},
	{"Redis, a new key in each request", 0, newKeys(false)},
	{"The same, while keys of format 1 remain", 0, newKeys(true)},
	{"Redis Cluster, 128 callers", 0, onCluster},
	{"Redis 1 ms away, 128 callers", 0, onRedis(load{callers: 128, keys: 1000, round: manyRedis.round}, config{}, time.Millisecond)},
	{"Redis 20 ms away, 128 callers", 0, onRedis(load{callers: 128, keys: 1000, round: 400 * time.Millisecond}, config{}, 20*time.Millisecond)},
}

func withOurs(cfg config, peers []contender) []contender {
	return append([]contender{onV2(us, fiber.Config{}, ours(cfg))}, peers...)
}

func inProcess(l load, limit int) func() []figure {
	return func() []figure { return l.compare(withOurs(config{Max: limit}, memoryPeers(limit))...) }
}

func inProcessV3(l load, limit int) func() []figure {
	return func() []figure {
		return l.compare(onV3(us, ours3(limiter3.Config{Max: limit})), onV3("Fiber v3", fiberV3(fiber3limiter.Config{Max: limit})))
	}
}

// sameRefusal has Fiber's limiter send our headers and our JSON.
func sameRefusal(through base) func() []figure {
	answer := func(ctx *fasthttp.RequestCtx) error {
		h := &ctx.Response.Header
		wait := string(h.Peek(fiber.HeaderRetryAfter))
		h.SetStatusCode(fiber.StatusTooManyRequests)
		h.Set(fiber.HeaderCacheControl, "no-store")
		h.Set("RateLimit-Limit", "1")
		h.Set("RateLimit-Remaining", "0")
		h.Set("RateLimit-Reset", wait)
		h.SetContentType(fiber.MIMEApplicationJSON)
		ctx.SetBodyString(`{"error":"Too Many Requests","code":"RATE_LIMITED","retryAfter":` + wait + "}")
		return nil
	}
	return func() []figure {
		if through == v3 {
			theirs := fiberV3(fiber3limiter.Config{Max: 1, LimitReached: func(c fiber3.Ctx) error { return answer(c.RequestCtx()) }})
			return load{refused: true}.compare(onV3(us, ours3(limiter3.Config{Max: 1})), onV3("Fiber v3", theirs))
		}
		theirs := fiberV2(fiber2limiter.Config{Max: 1, LimitReached: func(c *fiber.Ctx) error { return answer(c.Context()) }})
		return load{refused: true}.compare(onV2(us, fiber.Config{}, ours(config{Max: 1})), onV2("Fiber v2", fiber.Config{}, theirs))
	}
}

func alone(cfg config, l load) func() []figure {
	return func() []figure { return l.compare(withOurs(cfg, nil)...) }
}

func onDriver(l load, open func() fiber3.Storage) func() []figure {
	return func() []figure {
		fiberlog.SetOutput(oneInstance{})
		return l.compare(withOurs(config{Storage: open()}, bothFibers(plenty, open))...)
	}
}

// instantDriver is the memory driver under a type that the limiter does not know.
func instantDriver() fiber3.Storage { return struct{ *memory.Storage }{memory.New()} }

// slowDriver takes a millisecond to read, by either method.
type slowDriver struct{ *memory.Storage }

func (d slowDriver) Get(key string) ([]byte, error) {
	time.Sleep(time.Millisecond)
	return d.Storage.Get(key)
}

func (d slowDriver) GetWithContext(_ context.Context, key string) ([]byte, error) { return d.Get(key) }

func besideFiber(stacked int, cfg config, theirs fiber2limiter.Config) func() []figure {
	return func() []figure {
		var a, b []fiber.Handler
		for range stacked {
			a, b = append(a, ours(cfg)), append(b, fiberV2(theirs))
		}
		return load{}.compare(onV2(us, fiber.Config{}, a...), onV2("Fiber v2", fiber.Config{}, b...))
	}
}

// forwarded has a chain that must be read to its start. No peer does that work.
func forwarded(hops int) func() []figure {
	chain := "X-Forwarded-For: 203.0.113.5"
	for i := 1; i < hops; i++ {
		chain += fmt.Sprint(", 10.0.1.", i)
	}
	app := fiber.Config{ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true, TrustedProxies: []string{proxies}}
	return func() []figure { return load{headers: chain + "\r\n"}.compare(onV2(us, app, ours(config{}))) }
}

func patterns(n int) []string {
	all := []string{"/api/*"}
	for i := 1; i < n; i++ {
		all = append(all, fmt.Sprintf([]string{"/area%d/items", "/v%d/api/*"}[i%2], i))
	}
	return all
}

func observing() []figure {
	board := must(dashboard.New(func(*fiber.Ctx) bool { return false }))
	f := allCores.compare(withOurs(config{Observer: board}, withOurs(config{}, nil))...)
	if len(f) == 1 { // being profiled
		return f
	}
	// In the time of one request, not of the wall clock that the cores share.
	f[0].Value = (f[0].Value - f[1].Value) * float64(allCores.callers)
	return f[:1]
}

func growing() []figure {
	return []figure{
		slowestWhileGrowing(func() contender { return withOurs(config{}, nil)[0] }),
		slowestWhileGrowing(func() contender { return memoryPeers(plenty)[2] }),
		slowestWhileGrowing(func() contender { return memoryPeers(plenty)[3] }),
		slowestWhileGrowing(func() contender { return memoryPeers(plenty)[0] }),
	}
}

// fibersOnRedis keeps the two apart, since both store under the bare address.
func fibersOnRedis(limit int, addr string) []contender {
	db := 0
	return bothFibers(limit, func() fiber3.Storage {
		db++
		return fiberredis.NewFromConnection(redis.NewClient(&redis.Options{Addr: addr, DB: db}))
	})
}

func onRedis(l load, cfg config, delay time.Duration) func() []figure {
	return func() []figure {
		limit := cmp.Or(cfg.Max, plenty)
		addr := testserver.StartRedis(host).Addr
		if delay > 0 {
			addr = testserver.StartProxy(host, addr, delay).Addr
		}
		peers := fibersOnRedis(limit, addr)
		if delay > 0 {
			peers = peers[1:] // Fiber v2's holds one lock over two round trips: a round would take seconds
		}
		connect := func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: addr}) }
		peers = slices.Concat(peers, scriptPeers(limit, connect), []contender{rueidisScript(limit, addr)})
		cfg.Storage = fiberredis.NewFromConnection(connect())
		return l.compare(withOurs(cfg, peers)...)
	}
}

func newKeys(oldKeysRemain bool) func() []figure {
	return func() []figure {
		server := testserver.StartRedis(host)
		if oldKeysRemain {
			server.Do("set", "rl1_"+strings.Repeat("0", 32), "old")
		}
		peers := scriptPeers(plenty, func() redis.UniversalClient { return redis.NewClient(&redis.Options{Addr: server.Addr}) })
		l := load{callers: 128, fresh: true, round: 60 * time.Millisecond}
		return l.compare(withOurs(config{Storage: testserver.Storage(host, server.Addr)}, append(peers, rueidisScript(plenty, server.Addr)))...)
	}
}

func onCluster() []figure {
	_, addrs := testserver.StartCluster(host, 3)
	connect := func() redis.UniversalClient { return redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}) }
	peers := append(scriptPeers(plenty, connect), rueidisScript(plenty, addrs...))
	return manyRedis.compare(withOurs(config{Storage: fiberredis.NewFromConnection(connect())}, peers)...)
}

// prefork makes this process a child, with its shared mapping and locks.
func prefork() []figure {
	check(os.Setenv("FIBER_PREFORK_CHILD", "1"))
	peers := fibersOnRedis(plenty, testserver.StartRedis(host).Addr)
	return load{keys: 1000}.compare(withOurs(config{}, peers)...)
}
