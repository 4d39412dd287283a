package behaviour

import (
	"fmt"
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cache"
	"github.com/gofiber/fiber/v2/middleware/encryptcookie"
	"github.com/gofiber/fiber/v2/middleware/idempotency"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// These tests put All beside other features. What only Fiber v3 has is in fiberv3/all_test.go.

// withTwoSlotLimiters returns an app that admits one request at a time, though its first limiter would admit two.
func withTwoSlotLimiters(t *testing.T) (app *fiber.App, free func() string) {
	wide := mustLimiter(t, limiter.Config{Name: "wide", Limits: limits{{Max: 2, InFlight: true}}})
	narrow := mustLimiter(t, limiter.Config{Name: "narrow", Limits: limits{{Max: 1, InFlight: true}}})
	app = fiber.New()
	app.Use(limiter.All(wide, narrow)).Get("/ok", ok)
	return app, func() string { return standing(t, wide, loopback) + " " + standing(t, narrow, loopback) }
}

func TestAllHoldsEachSlotWhileAStreamIsWritten(t *testing.T) {
	onBothServers(t, func(t *testing.T, start func(*testing.T, *fiber.App) string) {
		app, free := withTwoSlotLimiters(t)
		body, writer := io.Pipe()
		app.Get("/", func(c *fiber.Ctx) error { return c.SendStream(body) })
		url, answer := start(t, app), make(chan string)
		go func() { answer <- download(url) }()
		_, err := writer.Write([]byte("begun")) // returns once the server reads
		testserver.Must(t, err)
		equal(t, fetch(t, url+"/ok").StatusCode(), 429)
		equal(t, free(), "1 0")
		testserver.Must(t, writer.Close())
		equal(t, <-answer, "200, 5 bytes")
		equal(t, free(), "2 1")
	})
}

func TestAllHoldsEachSlotWhileAnUpgradedConnectionIsOpen(t *testing.T) {
	onEveryListener(t, func(t *testing.T, listen func(*fiber.App) func() (net.Conn, *net.TCPConn)) {
		app, free := withTwoSlotLimiters(t)
		app.Get("/upgrade", echoUpgrade)
		dial := listen(app)
		first, _ := dial()
		equal(t, upgrade(t, first, "Upgrade"), 101)
		second, _ := dial()
		equal(t, upgrade(t, second, "Upgrade"), 429)
		equal(t, free(), "1 0")
		testserver.Must(t, first.Close())
		testserver.Eventually(t, patient, "both slots to be free", func() bool { return free() == "2 1" })
	})
}

func TestMiddlewareInFrontOfAllStoresNoRefusal(t *testing.T) {
	const key = "X-Idempotency-Key: 00000000-0000-0000-0000-000000000001"
	for line, front := range map[string]fiber.Handler{"GET /cache": cache.New(), "GET /wrapped": wrap(cache.New()), "POST /": idempotency.New()} {
		user, org := nested(t, nil, limiter.Config{Max: 1}, limiter.Config{Max: 9})
		_, err := user.TakeKey(t.Context(), annKey)
		testserver.Must(t, err)
		app := answering(front, limiter.All(org, user), ok)
		serve(app).expect(t, "429 200", at(line, key, "User: ann", "Org: acme"), at(line, key, "User: bob", "Org: acme"))
	}
}

func TestAllGivesAPreflightBackToEachLimiter(t *testing.T) {
	logs := captureLog(t)
	wide, narrow := mustLimiter(t, limiter.Config{Name: "wide", Max: 9}), mustLimiter(t, limiter.Config{Name: "narrow", Max: 1})
	s := behind(limiter.All(wide, narrow), corsFor(nil))
	s.expect(t, "204 204 204", preflight("/"))
	wantUsed(t, wide, clientKey, 0)
	wantUsed(t, narrow, clientKey, 0)
	equal(t, logs.count("Mount cors first"), 2)
}

func TestBrowsersCanReadARefusalOfAll(t *testing.T) {
	wide, narrow := mustLimiter(t, limiter.Config{Name: "wide"}), mustLimiter(t, limiter.Config{Name: "narrow", LimitFunc: refuseAll, Headers: limiter.IETFHeaders})
	resp := behind(corsFor(nil), limiter.All(wide, narrow)).send(get("Origin: " + origin))
	equal(t, header(resp, "Access-Control-Expose-Headers"), "X-Own, Retry-After, RateLimit-Policy, RateLimit")
}

func TestAllSeesThatItRunsBeforeEncryptCookie(t *testing.T) {
	const secret = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
	logs := captureLog(t)
	all := limiter.All(mustLimiter(t, limiter.Config{Name: "wide"}), mustLimiter(t, limiter.Config{Name: "session", Max: 1, Key: limiter.BySession()}))
	s := serve(answering(all, encryptcookie.New(encryptcookie.Config{Key: secret}), ok))
	s.expect(t, "200 429", get(fmt.Sprintf("Cookie: session_id=%040d", 1)), get(fmt.Sprintf("Cookie: session_id=%040d", 2)))
	equal(t, logs.count("Mount encryptcookie first"), 1)
}

func TestAllCountsAReroutedRequestOnce(t *testing.T) {
	for _, skips := range [][2]bool{{false, false}, {true, false}, {false, true}, {true, true}} {
		for name, build := range reroutingApps {
			t.Run(fmt.Sprint(name, skips), func(t *testing.T) {
				wide := mustLimiter(t, limiter.Config{Name: "wide", Max: 9, SkipFailedRequests: skips[0]})
				narrow := mustLimiter(t, limiter.Config{Name: "narrow", Max: 3, SkipFailedRequests: skips[1]})
				s := serve(build(limiter.All(wide, narrow)))
				for _, want := range []string{"2", "1", "0"} {
					equal(t, remaining(s, at("GET /missing")), want)
				}
				wantUsed(t, wide, clientKey, 3)
				wantUsed(t, narrow, clientKey, 3)
			})
		}
	}
}

func TestAReroutedRefusalOfAllKeepsItsAnswer(t *testing.T) {
	short := mustLimiter(t, limiter.Config{Name: "short", LimitFunc: refuseAll, ReturnError: true})
	long := mustLimiter(t, limiter.Config{Name: "long", LimitFunc: refuseAll, Window: "1h", ReturnError: true})
	for _, all := range []fiber.Handler{limiter.All(short, long), limiter.All(long, short)} {
		resp := serve(reroutingApps["outer fallback"](all)).send(at("GET /missing"))
		equal(t, fmt.Sprint(resp.StatusCode(), " ", header(resp, "Retry-After")), "429 3600")
	}
}

func TestARefusalOfAllHasItsFiguresThoughAnotherStoreIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		store.set(refuses)
		defer store.heal()
		down := mustLimiter(t, limiter.Config{Name: "down", Storage: store, OnStorageError: limiter.FailClosed})
		spent := mustLimiter(t, limiter.Config{Name: "spent", LimitFunc: refuseAll})
		resp := behind(limiter.All(down, spent), ok).send(get())
		equal(t, fmt.Sprint(resp.StatusCode(), " ", limitHeaders(resp)), "429 Limit: 0 | Remaining: 0 | Reset: 60 | Retry-After: 60")
	})
}
