package limiter_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/storage"
)

// Most tests are in internal/behaviour, and run on both Fibers. These are for v2 alone.

// askedKeys is a Counter that notes the stored keys.
type askedKeys struct{ sync.Map }

func (a *askedKeys) Apply(_ context.Context, key string, op storage.Op) (storage.Result, error) {
	a.Store(key, true)
	_, res := storage.Apply(storage.State{}, op)
	return res, nil
}

func sendFrom(app *fiber.App, peer net.Addr, method string) *fasthttp.Response {
	var ctx fasthttp.RequestCtx
	ctx.Init(new(fasthttp.Request), peer, nil)
	ctx.Request.Header.SetMethod(method)
	ctx.Request.Header.SetUserAgent("curl")
	ctx.Request.SetRequestURI("/")
	app.Handler()(&ctx)
	return &ctx.Response
}

// An unnamed limiter's stored keys depend on the program, so they are pinned
// here, where the release made them. These values never change.
func TestStoredKeysOfUnnamedLimiters(t *testing.T) {
	client := &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}
	store := new(askedKeys)
	check := func(app *fiber.App, peer net.Addr, method string, want ...string) {
		t.Helper()
		sendFrom(app, peer, method)
		for _, key := range want { // in each format
			if _, asked := store.Load(key); !asked {
				t.Errorf("want the limiter to ask the store for %s", key)
			}
		}
	}

	app := fiber.New(fiber.Config{AppName: "crm"})
	app.Get("/:p?", limiter.New(limiter.Config{Counter: store}), ok)
	check(app, &net.UnixAddr{}, "GET", "rl1_e18f4bd4d8d70ed45a27dcee512a1158", "rl1_rec_6c6204eb735c5dccf5b51d8f9be8")

	app = fiber.New()
	wrapped := madeAtLineOne(limiter.Config{Methods: []string{"GET"}, Include: []string{"/*"}, Counter: store})
	app.Use(func(c *fiber.Ctx) error { return wrapped(c) }, ok)
	check(app, client, "GET", "rl1_07f29590fcd85e0f5dfbb9c395175b94", "rl1_rec_f803d4fbde6d914ca6ff45ca023e")

	app = fiber.New()
	writes := limiter.New(limiter.Config{Counter: store})
	app.Put("/", writes, ok).Patch("/", writes, ok)
	check(app, client, "PUT", "rl1_e278074023ed7430c240bf7479c0b330", "rl1_rec_924046ecadaba853ec90dad9d687")
}

func TestProxyHeaderWithTheCheckOff(t *testing.T) {
	app := fiber.New(fiber.Config{ProxyHeader: "x-forwarded-for", TrustedProxies: []string{"10.0.0.2"}})
	app.Use(func(c *fiber.Ctx) error {
		if got := limiter.ClientIP(c).String(); got != "10.0.0.2" {
			t.Errorf("got %s, want the rightmost entry", got)
		}
		return nil
	})
	req := httptest.NewRequest("GET", "/", nil)
	req.Header.Set("X-Forwarded-For", "1.1.1.1, 10.0.0.2")
	if resp, err := app.Test(req); err != nil || resp.StatusCode != 200 {
		t.Fatalf("got %v, %v; want 200", resp, err)
	}
}

func TestAlgorithmsMakeHandlers(t *testing.T) {
	for want, algorithm := range map[string]limiter.LimiterHandler{"60": limiter.FixedWindow{}, "61": limiter.SlidingWindow{}} {
		synctest.Test(t, func(t *testing.T) {
			app := fiber.New()
			app.Use(algorithm.New(limiter.Config{Max: 1}), ok)
			sendFrom(app, nil, "GET")
			if got := string(sendFrom(app, nil, "GET").Header.Peek("Retry-After")); got != want {
				t.Errorf("%T: Retry-After is %q, want %s", algorithm, got, want)
			}
		})
	}
}

// madeAtLineOne stays last in this file, because of its line directive.
func madeAtLineOne(cfg limiter.Config) fiber.Handler {
//line identity_test.go:1
	return limiter.New(cfg)
}

func TestByRouteAgreesWithFiberOnRandomRoutes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pathOf := func(segments ...string) (path string) {
		for range 1 + random.IntN(3) {
			path += "/" + segments[random.IntN(len(segments))]
		}
		return path
	}
	matched := 0
	for round := range 200 {
		var named, reached string
		app := fiber.New(fiber.Config{CaseSensitive: round%2 == 0, StrictRouting: round%4 < 2})
		app.Use(func(c *fiber.Ctx) error {
			key, _ := limiter.ByRoute().AppendKey(c, nil)
			named = string(key)
			return c.Next()
		})
		keys := map[string]string{} // by template
		for range 12 {
			app.Get(pathOf("api", "API", "ap", "v1", "", ":id", ":id?", "v:n", ":n<int>", `a\:b`, "*", "+"), func(c *fiber.Ctx) error {
				reached = c.Route().Path
				return nil
			})
		}
		templates := map[string]string{} // by key
		for range 100 {
			var ctx fasthttp.RequestCtx
			path := pathOf("api", "Api", "API", "ap", "apix", "v1", "v2", "7", "a:b", "")
			ctx.Request.Header.SetHost("app")
			ctx.Request.SetRequestURI(path)
			reached = "no route"
			app.Handler()(&ctx)
			keys[reached] = cmp.Or(keys[reached], named)
			templates[named] = cmp.Or(templates[named], reached)
			if keys[reached] != named || templates[named] != reached || reached != "no route" && !strings.HasSuffix(named, reached) {
				t.Fatalf("round %d: %s reached %s, and has the key %q, want one key for each route, named after it", round, path, reached, named)
			}
		}
		matched += len(keys)
	}
	if matched < 600 {
		t.Fatalf("only %d routes were reached, want at least 600", matched)
	}
}
