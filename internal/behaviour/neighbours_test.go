package behaviour

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cache"
	"github.com/gofiber/fiber/v2/middleware/encryptcookie"
	"github.com/gofiber/fiber/v2/middleware/idempotency"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
)

func header(resp *fasthttp.Response, name string) string { return string(resp.Header.Peek(name)) }

// start serves app on a real socket, and returns its URL.
func start(t *testing.T, app *fiber.App) string {
	ln := testserver.Listen(t)
	go listen(app, ln)
	return "http://" + ln.Addr().String()
}

func fetch(t *testing.T, url string) *fasthttp.Response {
	t.Helper()
	req, resp := new(fasthttp.Request), new(fasthttp.Response)
	req.SetRequestURI(url)
	testserver.Must(t, fasthttp.DoTimeout(req, resp, patient))
	return resp
}

func TestRefusalsAreNotForCaches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := &faulty{}
		down.set(refuses)
		defer down.heal()
		for status, cfg := range map[int]limiter.Config{429: {LimitFunc: refuseAll}, 503: {Storage: down, OnStorageError: limiter.FailClosed}} {
			app := fiber.New()
			app.Use(func(c *fiber.Ctx) error {
				c.Set("Cache-Control", "public, max-age=60")
				c.Set("CDN-Cache-Control", "max-age=60")
				c.Set("X-Accel-Expires", "60")
				return c.Next()
			}, limiter.New(cfg), ok)
			resp := serve(app).send(get())
			equal(t, resp.StatusCode(), status)
			equal(t, header(resp, "Cache-Control")+header(resp, "CDN-Cache-Control")+header(resp, "X-Accel-Expires"), "no-store")
		}
	})
}

func wrap(h fiber.Handler) fiber.Handler { return func(c *fiber.Ctx) error { return h(c) } }

func TestMiddlewareInFrontStoresNoRefusal(t *testing.T) {
	const key = "X-Idempotency-Key: 00000000-0000-0000-0000-000000000001"
	for name, test := range map[string]struct {
		front fiber.Handler
		line  string
	}{
		"cache": {cache.New(), "GET /"}, "wrapped cache": {wrap(cache.New()), "GET /"}, "idempotency": {idempotency.New(), "POST /"},
	} {
		t.Run(name, func(t *testing.T) {
			app := fiber.New()
			app.Use(test.front)
			app.All("/", limiter.New(limiter.Config{LimitFunc: func(c *fiber.Ctx) limiter.Limit { return limiter.Limit{Max: len(c.Get("Paid"))} }}), ok)
			s := serve(app)
			for range 200 {
				resp := s.send(at(test.line, key))
				equal(t, resp.StatusCode(), 429)
				equal(t, string(resp.Body()), `{"error":"Too Many Requests","code":"RATE_LIMITED","retryAfter":60}`)
				equal(t, header(resp, "Retry-After"), "60")
			}
			s.expect(t, "200", at(test.line, key, "Paid: 1"))
		})
	}
}

func TestEarlierRefusalsDoNotHideAWrappedCache(t *testing.T) {
	limit := limiter.New(limiter.Config{LimitFunc: func(c *fiber.Ctx) limiter.Limit { return limiter.Limit{Max: len(c.Get("Paid"))} }})
	deep := []fiber.Handler{wrap(cache.New())}
	for range 100 {
		deep = append(deep, wrap(next))
	}
	app := fiber.New()
	app.Use("/cached", wrap(cache.New()))
	for _, handler := range deep {
		app.Use("/deep", handler)
	}
	app.Use(limit, ok)
	s := serve(app)
	s.expect(t, strings.Repeat("429 ", 150), at("GET /other"))
	s.expect(t, "429 200", at("GET /cached"), at("GET /cached", "Paid: 1"))
	s.expect(t, "429 200", at("GET /deep"), at("GET /deep", "Paid: 22"))
}

func TestMiddlewareThatWouldNotStoreARefusalChangesNothing(t *testing.T) {
	app := fiber.New()
	app.Use("/pages", cache.New())
	app.Use(limiter.New(limiter.Config{LimitFunc: refuseAll}), idempotency.New(), ok)
	for _, line := range []string{"GET /api", "POST /pages"} {
		equal(t, string(serve(app).send(at(line)).Header.ContentType()), "application/json")
	}
}

const origin = "https://app.example.test"

func preflight(path string) request {
	return at("OPTIONS "+path, "Origin: "+origin, "Access-Control-Request-Method: PUT")
}

func TestLimiterBeforeCORS(t *testing.T) {
	logs, app := captureLog(t), fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 2}))
	app.Use("/api", corsFor(nil))
	app.Use(ok)
	s, call := serve(app), at("PUT /api", "Origin: "+origin)
	s.expect(t, "204 204 204 200 204 200 429", preflight("/api"), preflight("/api"), preflight("/api"), call, preflight("/api"), call, call)
	s.expect(t, "429 429", preflight("/other"), at("OPTIONS /api"))
	equal(t, logs.count("Mount cors first"), 1)

	app = fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 2}), corsFor(func(c *fiber.Ctx) bool { return c.Path() == "/own" }), ok)
	serve(app).expect(t, "200 204 204 200 429", preflight("/own"), preflight("/"), preflight("/"), preflight("/own"))

	app = fiber.New()
	app.Use(limiter.New(limiter.Config{Max: 1}), wrap(corsFor(nil)), ok)
	serve(app).expect(t, "204 204 200 429", preflight("/"), preflight("/"), call)
}

func TestCORSBeforeLimiter(t *testing.T) {
	logs, app := captureLog(t), fiber.New()
	app.Use(corsFor(nil), limiter.New(limiter.Config{LimitFunc: refuseAll}), ok)
	const name = "Access-Control-Expose-Headers"
	equal(t, header(serve(app).send(get("Origin: "+origin)), name), "X-Own, Retry-After, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset")
	if exposed := header(serve(app).send(get("Origin: https://other.test")), name); strings.Contains(exposed, "Retry-After") {
		t.Errorf("another origin is shown %q, want none of our headers", exposed)
	}
	equal(t, logs.count("\n"), 0)
}

func TestSessionsAndEncryptedCookies(t *testing.T) {
	const secret, id = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=", "0b0e7c4e-7d0c-4d3c-9a55-3f1f7f1c2a10"
	for name, test := range map[string]struct {
		limiterFirst  bool
		except        []string
		fromElsewhere string
		warnings      int
	}{
		"in the right order": {false, nil, "429", 0},
		"limiter first":      {true, nil, "200", 1},
		"cookie left plain":  {true, []string{"session_id"}, "429", 0},
	} {
		t.Run(name, func(t *testing.T) {
			logs, app := captureLog(t), fiber.New()
			first, second := encryptcookie.New(encryptcookie.Config{Key: secret, Except: test.except}), limiter.New(limiter.Config{Max: 2, Key: limiter.BySession()})
			if test.limiterFirst {
				first, second = second, first
			}
			app.Use(first, second, func(c *fiber.Ctx) error { c.Cookie(&fiber.Cookie{Name: "session_id", Value: id}); return nil })
			s, cookie := serve(app), ""
			for _, want := range []int{200, 200, 200, 429} { // the first has no session
				resp := s.send(get("Cookie: " + cookie))
				equal(t, resp.StatusCode(), want)
				if saved, _, _ := strings.Cut(string(resp.Header.PeekCookie("session_id")), ";"); saved != "" {
					cookie = saved
				}
			}
			s.expect(t, test.fromElsewhere, from("198.51.100.9", "Cookie: "+cookie))
			equal(t, logs.count("Mount encryptcookie first"), test.warnings)
		})
	}
}

func TestBySessionLeavesTheCookiesAlone(t *testing.T) {
	const cookies = `prefs={"theme":1};session_id="abc"; flag;  q="a b"`
	upstream := fiber.New()
	upstream.Use(func(c *fiber.Ctx) error { return c.Send(c.Request().Header.RawHeaders()) })
	url := start(t, upstream)
	proxied := func(c *fiber.Ctx) error {
		equal(t, c.Get("Cookie"), cookies)
		return forward(c, url)
	}
	s := behind(limiter.New(limiter.Config{Max: 1, Key: limiter.BySession()}), proxied)
	equal(t, string(s.send(get("Cookie: "+cookies)).Body()), string(behind(proxied, ok).send(get("Cookie: "+cookies)).Body()))
	s.expect(t, "429", get("Cookie: session_id=abc"))
}

func TestResultOfOutsideTheLimiter(t *testing.T) {
	show := func(c *fiber.Ctx) string {
		res, counted := limiter.ResultOf(c)
		return fmt.Sprint(counted, res.Allowed, res.Remaining)
	}
	app := fiber.New(fiber.Config{ErrorHandler: func(c *fiber.Ctx, _ error) error { return c.SendString(show(c)) }})
	app.Use(func(c *fiber.Ctx) error {
		err := c.Next()
		c.Set("Logged", show(c))
		return err
	})
	app.Get("/limited", limiter.New(), func(*fiber.Ctx) error { return fiber.ErrTeapot })
	url := start(t, app)
	for _, want := range []string{"true true 4", "true true 3"} {
		resp := fetch(t, url+"/limited")
		equal(t, string(resp.Body()), want)
		equal(t, header(resp, "Logged"), want)
		equal(t, string(fetch(t, url+"/other").Body()), "false false 0") // on the same connection
	}
}

func toIndex(c *fiber.Ctx) error {
	c.Path("/index")
	return c.RestartRouting()
}

// reroutingApps send a request for a missing page through limit again, to /index.
var reroutingApps = map[string]func(limit fiber.Handler) *fiber.App{
	"ErrorHandler": func(limit fiber.Handler) *fiber.App {
		app := fiber.New(fiber.Config{ErrorHandler: func(c *fiber.Ctx, _ error) error { return toIndex(c) }})
		app.Use(limit).Get("/index", ok)
		return app
	},
	"outer fallback": func(limit fiber.Handler) *fiber.App {
		app := fiber.New()
		app.Use(func(c *fiber.Ctx) error {
			err := c.Next()
			if err != nil && c.Path() != "/index" {
				return toIndex(c)
			}
			return err
		}, limit).Get("/index", ok)
		return app
	},
	"last route": func(limit fiber.Handler) *fiber.App {
		app := fiber.New()
		app.Use(limit).Get("/index", ok).Use(toIndex)
		return app
	},
}

func TestRerouting(t *testing.T) {
	for _, skipFailed := range []bool{false, true} {
		for name, build := range reroutingApps {
			t.Run(fmt.Sprint(name, skipFailed), func(t *testing.T) {
				app := build(limiter.New(limiter.Config{Max: 3, SkipFailedRequests: skipFailed}))
				url := start(t, build(limiter.New(limiter.Config{Max: 3, SkipFailedRequests: skipFailed})))
				for _, want := range []string{"2", "1", "0"} {
					equal(t, remaining(serve(app), at("GET /missing")), want)
					equal(t, header(fetch(t, url+"/missing"), "RateLimit-Remaining"), want)
				}
			})
		}
	}
}

func TestAReroutedRequestHoldsASlot(t *testing.T) {
	slots, window := limiter.Limit{Max: 1, InFlight: true}, limiter.Limit{Max: 9, Window: time.Hour}
	for name, build := range reroutingApps {
		t.Run(name, func(t *testing.T) {
			l := mustLimiter(t, limiter.Config{Name: "api", Limits: limits{slots, window}})
			passes := 0
			app := build(l.Handler())
			for _, route := range slices.Concat(app.Stack()...) {
				if route.Path == "/index" {
					route.Handlers[0] = func(c *fiber.Ctx) error {
						passes++
						wantUsed(t, l, clientKey, 1, slots)
						return ok(c)
					}
				}
			}
			serve(app).expect(t, "200", at("GET /missing"))
			equal(t, passes, 1)
			wantUsed(t, l, clientKey, 0, slots)
			wantUsed(t, l, clientKey, 1, window)
		})
	}
}

func TestARequestCtxThatIsNeverReset(t *testing.T) {
	for _, handler := range []fiber.Handler{ok, func(*fiber.Ctx) error { return fiber.ErrNotFound }} {
		s := behind(limiter.New(limiter.Config{Max: 2}), handler)
		ctx, _ := get().parse()
		for _, target := range []string{"/a", "/a", "/ab"} {
			ctx.Request.SetRequestURI(target)
			s.handler(ctx)
		}
		equal(t, ctx.Response.StatusCode(), 429)
	}
}

func TestAHandlerThatResetsItsRequest(t *testing.T) {
	app := fiber.New()
	app.Use(limiter.New(), func(c *fiber.Ctx) error { c.Request().Reset(); return nil })
	url := start(t, app)
	equal(t, header(fetch(t, url), "RateLimit-Remaining")+header(fetch(t, url), "RateLimit-Remaining"), "43")
}

func TestAnotherRefusalKeepsItsFigures(t *testing.T) {
	upstream := fiber.New()
	upstream.Use(limiter.New(limiter.Config{LimitFunc: refuseAll, Window: "1h"}))
	url := start(t, upstream)
	for want, handler := range map[string]fiber.Handler{
		"Limit: 0 | Remaining: 0 | Reset: 3600 | Retry-After: 3600": func(c *fiber.Ctx) error { return forward(c, url) },
		"X-Remaining: 0":                      func(c *fiber.Ctx) error { c.Set("X-RateLimit-Remaining", "0"); return c.SendStatus(429) },
		"Retry-After: 7":                      func(c *fiber.Ctx) error { c.Set("Retry-After", "7"); return fiber.ErrTooManyRequests },
		"Limit: 5 | Remaining: 4 | Reset: 60": func(c *fiber.Ctx) error { return c.SendStatus(429) },
	} {
		equal(t, limitHeaders(behind(limiter.New(), handler).send(get())), want)
	}
}

func TestALimiterMadeForEachRequest(t *testing.T) {
	logs := captureLog(t)
	var tenants [20]fiber.Handler
	kept := behind(func(c *fiber.Ctx) error {
		tenant := &tenants[queryInt(c, "i")]
		if *tenant == nil {
			*tenant = limiter.New()
		}
		return (*tenant)(c)
	}, ok)
	for i := range 40 {
		kept.send(local(i/2, client))
	}
	equal(t, logs.count("\n"), 0)
	race(20, get(), behind(func(c *fiber.Ctx) error { return limiter.New()(c) }, ok))
	equal(t, logs.count("Call New once, outside the handler"), firstRun())
}

// firstRun is 1 the first time: the warning above is logged once in a process.
var firstRun = func() func() int {
	runs := 0
	return func() int { runs++; return 1 / runs }
}()

func TestReturnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		defer store.heal()
		s := limited(limiter.Config{Max: 1, Message: "Slow down", ReturnError: true, Storage: store, OnStorageError: limiter.FailClosed},
			fiber.Config{ErrorHandler: func(c *fiber.Ctx, err error) error {
				known := fiber.ErrInternalServerError
				errors.As(err, &known)
				res, _ := limiter.ResultOf(c)
				return c.Status(known.Code).SendString(fmt.Sprint(known.Message, " ", res.RetryAfter))
			}})
		s.expect(t, "200", get())
		resp := s.send(get())
		equal(t, resp.StatusCode(), 429)
		equal(t, string(resp.Body()), "Slow down 1m0s")
		equal(t, limitHeaders(resp), "Limit: 1 | Remaining: 0 | Reset: 60 | Retry-After: 60")
		equal(t, header(resp, "Cache-Control"), "no-store")
		store.set(refuses)
		resp = s.send(get())
		equal(t, resp.StatusCode(), 503)
		equal(t, string(resp.Body()), "Service Unavailable 0s")
		equal(t, limitHeaders(resp), "Retry-After: 1")
	})
}

func TestAPreflightStaysCountedInAnIncrementFunc(t *testing.T) {
	logs, count := captureLog(t), int64(0)
	increment := func(context.Context, string, time.Duration) (int64, time.Time, error) {
		count++
		return count, time.Now().Add(time.Minute), nil
	}
	s := behind(limiter.New(limiter.Config{Name: "n", Max: 2, Counter: storage.IncrementFunc(increment)}), corsFor(nil))
	s.expect(t, "204 204 429", preflight("/"))
	equal(t, logs.count("\n"), logs.count("Mount cors first"))
}
