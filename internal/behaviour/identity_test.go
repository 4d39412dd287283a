package behaviour

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func TestNamedIdentity(t *testing.T) {
	store := memoryStore(t)
	limited(limiter.Config{Name: "a", Max: 5, Storage: store}).expect(t, "200 200 200 200 200 429", get())
	limited(limiter.Config{Name: "a", Max: 10, Window: "60s", Storage: store}, fiber.Config{AppName: "other"}).expect(t, "200 200 200 200 200 429", get())
	for _, other := range []limiter.Config{
		{Name: "b"}, {Name: "a", Window: "61s"}, {Name: "a", LimiterMiddleware: limiter.SlidingWindow{}}, {Name: "a", Secret: []byte("s")},
	} {
		other.Max, other.Storage = 1, store
		limited(other).expect(t, "200 429", get())
	}
	for range 2 { // without a Storage each has its own table
		limited(limiter.Config{Name: "a", Max: 1}).expect(t, "200 429", get())
	}
}

func TestUnnamedIdentity(t *testing.T) {
	store, seen := memoryStore(t), new(recorder)
	instance := func(appName string) server {
		two := func() fiber.Handler { return limiter.New(limiter.Config{Max: 2, Storage: store, Observer: seen}) }
		app, both := fiber.New(fiber.Config{AppName: appName}), two()
		app.Get("/stacked", two(), two(), ok)
		app.Post("/a", both, ok)
		app.Post("/b", both, ok)
		app.Use("/api", two(), ok)
		return serve(app)
	}
	first, second := instance(""), instance("")
	first.expect(t, "200 200 200", at("GET /stacked"), at("POST /a"), at("PUT /api/x"))
	equal(t, seen.names(), "GET /stacked, GET /stacked #2, POST /a, ALL /api")
	second.expect(t, "200 429 200 429 200 429", at("POST /b"), at("POST /a"), at("GET /api"), at("GET /api"), at("HEAD /stacked"))
	instance("other").expect(t, "200", at("POST /a"))
}

func TestLimitersOnSomeMethodsAndOnAll(t *testing.T) {
	store, seen := memoryStore(t), new(recorder)
	one := func() fiber.Handler { return limiter.New(limiter.Config{Max: 1, Storage: store, Observer: seen}) }
	app, writes := fiber.New(), one()
	app.Put("/doc", writes, ok).Patch("/doc", writes, ok)
	app.Use("/doc", one(), ok)
	serve(app).expect(t, "200 200 429 429", at("PUT /doc"), at("GET /doc"), at("PATCH /doc"), at("GET /doc"))
	equal(t, seen.names(), "PUT /doc, ALL /doc, PUT /doc, ALL /doc")
}

func TestWrappedIdentity(t *testing.T) {
	store, logs := memoryStore(t), captureLog(t)
	instance := func() server {
		a := limiter.New(limiter.Config{Max: 1, Storage: store})
		b := limiter.New(limiter.Config{Max: 1, Storage: store})
		app := fiber.New()
		app.Get("/a", func(c *fiber.Ctx) error { return a(c) }, ok)
		app.Get("/b", func(c *fiber.Ctx) error { return b(c) }, ok)
		return serve(app)
	}
	instance().expect(t, "200 200 429", at("GET /a"), at("GET /b"))
	equal(t, logs.count("give it a Name"), 2)
	instance().expect(t, "429 429", at("GET /b"), at("GET /a"))
}

// Counters that a release has stored must stay readable: these values never change.
const (
	goldenKey   = "rl1_a1fa0084bf682ebbdc111644f0c26e0e"
	goldenValue = "01" + "000000dc6ad09660" + "0000000000000001" + "0000000000000000"
)

func TestStoredFormat(t *testing.T) {
	for _, test := range []struct {
		cfg     limiter.Config
		request request
		want    string
	}{
		{limiter.Config{Name: "api"}, get(), goldenKey},
		{limiter.Config{Name: "api", KeyPrefix: " shop: "}, get(), "shop:" + goldenKey},
		{limiter.Config{Name: "api", Secret: []byte("secret")}, from("2001:db8::1"), "rl1_e3565a03ea7c65321da32e78c705722d"},
		{limiter.Config{Name: "api", LimiterMiddleware: limiter.SlidingWindow{}, Key: limiter.BySession()}, get(betterAuth + "token.sig"), "rl1_8bc48fd924cae6f00f08f3d31bff388a"},
		{limiter.Config{Name: "api", Key: limiter.Join(
			limiter.ByUser("id"), limiter.ByOrganizationIP("id"), limiter.ByHeader("K"), limiter.ByParam("p"), byQuery("q"),
		)}, at("GET /x?q=y", "K: z"), "rl1_caba05640fafc6a73ebb519771a75cd2"},
	} {
		synctest.Test(t, func(t *testing.T) { // at 2000-01-01
			store := &faulty{}
			test.cfg.Storage = store
			app := fiber.New(fiber.Config{AppName: "crm"})
			app.Get("/:p?", func(c *fiber.Ctx) error { c.Locals("id", 7); return c.Next() }, limiter.New(test.cfg), ok)
			serve(app).send(test.request)
			equal(t, strings.Join(slices.Collect(maps.Keys(store.rows)), " "), test.want)
			equal(t, hex.EncodeToString(store.rows[test.want]), goldenValue)
		})
	}
}

func TestRedisStoresTheSameFormat(t *testing.T) {
	redis := testserver.StartRedis(t)
	limited(limiter.Config{Name: "api", Storage: testserver.Storage(t, redis.Addr)}).send(get())
	equal(t, strings.Join(redis.Keys(), " "), goldenKey)
	value := []byte(redis.Do("get", goldenKey))
	equal(t, hex.EncodeToString(value[:1])+hex.EncodeToString(value[9:]), goldenValue[:2]+goldenValue[18:])

	// What the script wrote, a plain driver reads.
	limited(limiter.Config{Name: "api", Max: 2, Storage: &faulty{rows: map[string][]byte{goldenKey: value}}}).expect(t, "200 429", get())
}

// These keys were worked out from the manual's description of the format.
func TestStoredFormatOfEachKind(t *testing.T) {
	const start, day = 946_684_800_000, 86_400_000
	value := func(end, count, previous int64) string {
		return fmt.Sprintf("01%016x%016x%016x", start+end, count, previous)
	}
	for _, test := range []struct {
		limit      limiter.Limit
		key, value string
	}{
		{limiter.Limit{Max: 7, Window: time.Minute, Burst: 3}, "rl1_ad484bcc6da825d634a6005d54e44133", value(8572, 1, 4)},
		{limiter.Limit{Max: 5, Period: limiter.Month}, "rl1_d02f512808a8b696b78a710b40dfd4a0", value(31*day, 1, 0)},
		{limiter.Limit{Max: 5, InFlight: true}, "rl1_469ace7b41f2214d1c254d547a78fd2c", value(60_000, 1, 0)},
		{limiter.Limit{Max: 5, Name: "hourly", Window: time.Hour}, "rl1_c5ab455d271091f1b70c1a2ec2da91d6", value(3_600_000, 1, 0)},
		{limiter.Limit{Max: 5, Window: time.Second + 1}, "rl1_aa533f52b5e609bab2e13333051f2f4c", value(1001, 1, 0)},
	} {
		synctest.Test(t, func(t *testing.T) {
			store := &faulty{}
			l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, LimitFunc: func(*fiber.Ctx) limiter.Limit { return test.limit }})
			hold, err := l.Reserve(t.Context(), clientKey, 1, test.limit)
			testserver.Must(t, err)
			equal(t, hex.EncodeToString(store.rows[test.key]), test.value)
			testserver.Must(t, hold.Settle(t.Context(), 1))

			testserver.Must(t, l.Block(t.Context(), clientKey, time.Second))
			equal(t, hex.EncodeToString(store.rows["rl1_0a4d5932718dce9681484f0232ee649d"]), value(1000, 0, 1<<52+start+1000))
		})
	}
}
