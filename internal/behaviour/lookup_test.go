package behaviour

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

func TestLookUpReadsWhatPeopleType(t *testing.T) {
	account := func(c *fiber.Ctx) (string, bool) { return c.Get("Account"), true }
	for name, test := range map[string]struct {
		key     limiter.KeyFunc
		request request
		typed   []string
	}{
		"default":      {nil, at("GET /acme"), []string{client, " 192.0.2.1\t", "192.0.2.1:443", "::ffff:192.0.2.1"}},
		"IPv6":         {limiter.ByIP(48), request{"2001:db8::1", "GET /acme"}, []string{"2001:DB8:0:5::9", "[2001:db8::1]", "[2001:db8::1]:80"}},
		"user":         {limiter.FirstOf(limiter.ByUser("id"), limiter.ByIP()), at("GET /acme"), []string{"42", " 42 "}},
		"e-mail":       {limiter.ByFunc(account), at("GET /acme", "Account: ada@example.com"), []string{"ada@example.com", " Ada@Example.COM"}},
		"API key":      {limiter.ByHeader("X-API-Key"), at("GET /acme", "X-API-Key: sk_%2Bé+"), []string{"sk_%2Bé+"}},
		"bearer":       {limiter.ByHeader("Authorization"), at("GET /acme", "Authorization: Bearer t0k"), []string{"t0k", "bearer  t0k"}},
		"session":      {limiter.BySession(), at("GET /acme", "Cookie: session_id=s3"), []string{"s3", "session_id=s3"}},
		"organization": {limiter.ByOrganizationIP("id"), at("GET /acme"), []string{"42  192.0.2.1"}},
		"joined":       {limiter.Join(limiter.ByParam("org"), limiter.ByIP()), at("GET /acme"), []string{"acme 192.0.2.1"}},
		"route":        {limiter.Join(limiter.ByRoute(), limiter.ByIP()), at("GET /acme"), []string{"get /:org 192.0.2.1"}},
	} {
		t.Run(name, func(t *testing.T) {
			board, err := dashboard.New(anyone)
			testserver.Must(t, err)
			app := fiber.New()
			app.Get("/limits", board.Handler())
			signIn := func(c *fiber.Ctx) error {
				c.Locals("id", 42)
				return c.Next()
			}
			app.Get("/:org", signIn, limiter.New(limiter.Config{Name: "api", Max: 1, Key: test.key, Observer: board}), ok)
			o := operator{t, serve(app)}
			equal(t, o.verdicts(test.typed[0]), "api unused")
			o.expect(t, "200", test.request)
			for _, typed := range test.typed {
				equal(t, o.verdicts(typed), "api refused")
			}
		})
	}
}

func TestLookUpOnAnInstanceWithoutTraffic(t *testing.T) {
	redis := testserver.StartRedis(t)
	instance := func() operator {
		app, board := appWithDashboard(t, dashboard.Config{Manage: anyone, Logger: slog.New(slog.DiscardHandler)})
		app.Get("/", limiter.New(limiter.Config{Max: 2, Window: "1h", Storage: testserver.Storage(t, redis.Addr), Observer: board}), ok)
		return operator{t, serve(app)}
	}
	busy, idle := instance(), instance()
	busy.expect(t, "200", get())
	equal(t, fmt.Sprint(idle.lookUp(client)[0].Uses), "[1 left (2 per hour)]")
	equal(t, idle.order("block", client, 60, fromThePage).StatusCode(), 200)
	busy.expect(t, "429", get())
	equal(t, idle.lookUp(client)[0].Key, busy.data().Keys[0].Key)
}

func TestLookUpWithPlans(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		plans := map[string][]limiter.Limit{"free": {{Max: 1, Window: time.Hour}}, "pro": {{Max: 3, Window: time.Hour}}}
		app, board := appWithDashboard(t, dashboard.Config{Lookup: func(_ *fiber.Ctx, text string) ([]dashboard.Match, error) {
			switch text {
			case "Acme":
				return []dashboard.Match{{Limiter: " API ", Key: limiter.HeaderKey("Plan", "pro"), Limits: plans["pro"]}}, nil
			case "free":
				return []dashboard.Match{{Limiter: "api", Limits: plans["free"]}}, nil
			case "nobody":
				return nil, errRefused
			}
			return nil, nil
		}})
		app.Use(limiter.New(limiter.Config{
			Name: "api", Key: limiter.ByHeader("Plan"), Storage: store, Observer: board,
			LimitsFunc: func(c *fiber.Ctx) []limiter.Limit { return plans[c.Get("Plan")] },
		}), ok)
		o := operator{t, serve(app)}
		o.expect(t, "200 200 200", get("Plan: free"), get("Plan: pro"))

		equal(t, o.verdicts("free"), "api refused")
		equal(t, fmt.Sprint(o.lookUp("Acme")[0].Uses), "[1 left (3 per hour)]")
		equal(t, o.verdicts("pro"), "api planUnknown")
		equal(t, fmt.Sprint(o.lookUp("pro")[0].Uses), "[2 used of a limit per hour]")
		o.expect(t, "422", at("GET /limits?lookup", "X-Limiter-Lookup: nobody"), at("GET /limits?lookup", "X-Limiter-Lookup: %20"))
	})
}

func TestBlockAndUnblockFromTheDashboard(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		var logs logLines
		app, board := appWithDashboard(t, dashboard.Config{
			Manage: anyone, Operator: func(*fiber.Ctx) string { return "sam" }, Logger: slog.New(slog.NewTextHandler(&logs, nil)),
		})
		fixed := mustLimiter(t, limiter.Config{Name: "fixed", Max: 9, Key: limiter.ByHeader("K"), Storage: store, Observer: board})
		plans := mustLimiter(t, limiter.Config{
			Name: "plans", Key: limiter.ByHeader("K"), Storage: store, Observer: board, Lockout: []time.Duration{time.Hour},
			LimitFunc: func(*fiber.Ctx) limiter.Limit { return limiter.Limit{Max: 1, Window: time.Hour} },
		})
		app.Use(fixed.Handler(), plans.Handler(), ok)
		o, customer := operator{t, serve(app)}, get("K: hunter2")

		o.expect(t, "200 429", customer)
		equal(t, o.verdicts("hunter2"), "fixed allowed, plans blocked")
		equal(t, o.order("unblock", "hunter2", 0, fromThePage).StatusCode(), 200)
		equal(t, o.verdicts("hunter2"), "fixed unused, plans unused")
		o.expect(t, "200", customer)

		equal(t, o.order("block", " hunter2", 7200, fromThePage).StatusCode(), 200)
		equal(t, o.verdicts("hunter2"), "fixed blocked, plans blocked")
		equal(t, strings.HasPrefix(string(o.send(customer).Header.Peek("Retry-After")), "7"), true)
		o.expect(t, "200", get("K: another"))

		hash, err := fixed.HashOf(limiter.HeaderKey("K", "hunter2"))
		testserver.Must(t, err)
		equal(t, logs.count("client=192.0.2.1 operator=sam action=block limiter=fixed key="+hash.String()+" for=2h0m0s\n"), 1)
		equal(t, logs.count("action=unblock"), 2)
		equal(t, logs.count("hunter2"), 0)
	})
}

func TestOrdersAreGuarded(t *testing.T) {
	start := func(config ...dashboard.Config) operator {
		app, board := appWithDashboard(t, config...)
		app.Use(limiter.New(limiter.Config{Name: "api", Max: 100, Observer: board}), ok)
		return operator{t, serve(app)}
	}
	viewer := start()
	equal(t, viewer.order("block", client, 60, fromThePage).StatusCode(), 405)
	viewer.expect(t, "200", get())

	const admin = "Role: admin"
	o := start(dashboard.Config{Manage: func(c *fiber.Ctx) bool { return c.Get("Role") == "admin" }, Logger: slog.New(slog.DiscardHandler)})
	for _, headers := range [][]string{
		{fromThePage}, {admin},
		{admin, fromThePage, "Sec-Fetch-Site: cross-site"}, {admin, fromThePage, "Sec-Fetch-Site: same-site"},
		{admin, fromThePage, "Origin: http://other.test"}, {admin, fromThePage, "Origin: null"},
	} {
		equal(t, o.order("block", client, 60, headers...).StatusCode(), 403)
	}
	equal(t, o.order("block", client, 0, admin, fromThePage).StatusCode(), 400)
	equal(t, o.order("block", client, 1<<30, admin, fromThePage).StatusCode(), 400)
	equal(t, o.order("erase", client, 60, admin, fromThePage).StatusCode(), 400)
	o.expect(t, "403 200", at("GET /limits?lookup", "X-Limiter-Lookup: "+client, "Sec-Fetch-Site: cross-site"), get())

	equal(t, o.order("block", client, 60, admin, fromThePage, "Origin: http://EXAMPLE.test").StatusCode(), 200)
	o.expect(t, "429", get())
}
