package behaviour

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/internal/text"
)

func TestKeysReachTheRequestsCounter(t *testing.T) {
	addr := netip.MustParseAddr("2001:db8::1")
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		for name, test := range map[string]struct {
			by  limiter.KeyFunc
			key limiter.Key
		}{
			"default":      {nil, limiter.IPKey(addr.Next())},
			"prefix":       {limiter.ByIP(48), limiter.IPKey(netip.MustParseAddr("2001:db8:0:9::1"), 48)},
			"user":         {limiter.ByUser("id"), limiter.UserKey("7")},
			"organization": {limiter.ByOrganizationIP("id"), limiter.OrganizationIPKey(7, addr)},
			"none":         {limiter.ByOrganizationIP("none"), limiter.IPKey(addr)},
			"session":      {limiter.BySession(), limiter.SessionKey("better-auth.session_token", "token.other")},
			"header":       {limiter.ByHeader("k"), limiter.HeaderKey("K", "z")},
			"param":        {limiter.ByParam("p"), limiter.ParamKey("p", "a b")},
			"custom":       {limiter.FirstOf(limiter.ByHeader("None"), byQuery("q")), limiter.CustomKey("y")},
			"join":         {limiter.Join(limiter.ByUser("id"), limiter.ByIP()), limiter.JoinKeys(limiter.UserKey(userID(7)), limiter.IPKey(addr))},
		} {
			l := mustLimiter(t, limiter.Config{Name: name, Max: 2, Key: test.by, Storage: store})
			app := fiber.New()
			app.Get("/:p", func(c *fiber.Ctx) error { c.Locals("id", 7); return c.Next() }, l.Handler(), ok)
			s, r := serve(app), request{addr.String(), "GET /a%20b?q=y", "K: z", betterAuth + "token.sig"}
			want := func(allowed bool, remaining int) func(limiter.Result, error) {
				return func(res limiter.Result, err error) {
					if err != nil || res.Allowed != allowed || res.Remaining != remaining {
						t.Errorf("%s: got %+v, %v; want %v with %d remaining", name, res, err, allowed, remaining)
					}
				}
			}
			want(true, 1)(l.TakeKey(t.Context(), test.key))
			s.expect(t, "200 429", r)
			want(false, 0)(l.PeekKey(t.Context(), test.key))
			want(true, 3)(l.PeekKey(t.Context(), test.key, limiter.Limit{Max: 5}))
			want(true, 2)(l.PeekKey(t.Context(), test.key, limiter.Limit{Max: 2, Window: time.Hour}))
			want(true, 2)(l.ResetKey(t.Context(), test.key))
			s.expect(t, "200 200 429", r)
		}
	})
}

func TestPeekAndResetInAHandler(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "login", Max: 3, Key: limiter.ByHeader("Email"), Storage: store, SkipSuccessfulRequests: true})
		app := fiber.New()
		app.Get("/left", func(c *fiber.Ctx) error {
			res, err := l.Peek(c)
			testserver.Must(t, err)
			return c.JSON(res.Remaining)
		})
		app.Get("/", l.Handler(), func(c *fiber.Ctx) error {
			if c.Get("Password") != "right" {
				return fiber.ErrUnauthorized
			}
			c.Request().Header.Set("Email", "changed") // Reset keeps to the key that was counted
			_, err := l.Reset(c)
			return err
		})
		s := serve(app)
		s.expect(t, "401 401", get("Email: a"))
		equal(t, string(s.send(at("GET /left", "Email: a")).Body()), "1")
		equal(t, remaining(s, get("Email: a", "Password: right")), "3")
		s.expect(t, "401 401 401 429", get("Email: a"))
		equal(t, string(s.send(at("GET /left")).Body()), "9223372036854775807")
	})
}

func TestDirectCallErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, key := &faulty{}, limiter.CustomKey("job")
		l := mustLimiter(t, limiter.Config{Name: "jobs", Storage: store})
		for _, empty := range []limiter.Key{{}, limiter.UserKey(""), limiter.IPKey(netip.Addr{}), limiter.JoinKeys(key, limiter.Key{})} {
			_, err := l.TakeKey(t.Context(), empty)
			equal(t, err, limiter.ErrNoKey)
		}
		res, _ := l.TakeKey(t.Context(), key, limiter.Unlimited)
		equal(t, res, limiter.Result{Allowed: true, Limit: math.MaxInt, Remaining: math.MaxInt})

		store.set(slow)
		for range 5 { // a caller's own deadline is no fault of the store's
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			_, err := l.PeekKey(ctx, key)
			cancel()
			equal(t, err, context.DeadlineExceeded)
		}
		res, _ = l.TakeKey(t.Context(), key)
		if res.Degraded {
			t.Errorf("got %+v, want the store still in use after callers gave up", res)
		}

		store.set(refuses)
		res, err := l.TakeKey(t.Context(), key)
		equal(t, err, nil)
		if !res.Degraded || res.Remaining != 3 {
			t.Errorf("got %+v, want a local count with 3 remaining", res)
		}
		_, err = l.ResetKey(t.Context(), key)
		wantErrorIs(t, err, errRefused)
		res, err = mustLimiter(t, limiter.Config{Name: "jobs", Storage: store, OnStorageError: limiter.FailClosed}).TakeKey(t.Context(), key)
		if res.Allowed || !errors.Is(err, errRefused) {
			t.Errorf("got %+v, %v; want FailClosed to refuse, with the store's error", res, err)
		}
	})
}

func TestDirectCallsWithLimitFunc(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		key := limiter.HeaderKey("K", "k")
		l := mustLimiter(t, limiter.Config{Name: "plans", Key: limiter.ByHeader("K"), Storage: store, LimitFunc: func(c *fiber.Ctx) limiter.Limit {
			return limiter.Limit{Max: 1, Window: time.Duration(queryInt(c, "hours")) * time.Hour}
		}})
		_, takeErr := l.TakeKey(t.Context(), key)
		_, peekErr := l.PeekKey(t.Context(), key)
		wantError(t, "TakeKey without limits", takeErr)
		wantError(t, "PeekKey without limits", peekErr)

		s := behind(l.Handler(), ok)
		for range 2 {
			s.expect(t, "200 200 429", at("GET /?hours=1", "K: k"), at("GET /?hours=2", "K: k"))
			_, err := l.ResetKey(t.Context(), key)
			testserver.Must(t, err)
		}
	})
}

func TestPeekInsideItsOwnLimitFunc(t *testing.T) {
	var l *limiter.Limiter
	l = mustLimiter(t, limiter.Config{Name: "self", LimitFunc: func(c *fiber.Ctx) limiter.Limit {
		if _, err := l.Peek(c); err == nil {
			t.Error("Peek succeeded, want an error")
		}
		return limiter.Limit{Max: 1}
	}})
	behind(l.Handler(), ok).expect(t, "200 429", get())
	behind(func(c *fiber.Ctx) error { _, err := l.Peek(c); return err }, ok).expect(t, "200", get())
}

// Fiber's strings point into buffers that the next request overwrites.
func TestAKeyOutlivesItsRequest(t *testing.T) {
	buffer := []byte("alice")
	key := limiter.CustomKey(text.String(buffer))
	copy(buffer, "bobby")
	equal(t, key, limiter.CustomKey("alice"))
}
