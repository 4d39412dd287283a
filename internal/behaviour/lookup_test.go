package behaviour

import (
	"fmt"
	"net/netip"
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
		app, board := appWithDashboard(t, dashboard.Config{Manage: anyone})
		app.Get("/", limiter.New(limiter.Config{Max: 2, Window: "1h", Storage: testserver.Storage(t, redis.Addr), Observer: board}), ok)
		return operator{t, serve(app)}
	}
	busy, idle := instance(), instance()
	busy.expect(t, "200", get())
	equal(t, idle.lookUp(client)[0].uses(), "2 per hour: 1 used, 1 left")
	idle.do("block", client, 60, "done")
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
		equal(t, o.lookUp("Acme")[0].uses(), "3 per hour: 2 used, 1 left")
		if store == nil { // the table keeps no limits
			equal(t, o.verdicts("pro"), "api planUnknown")
			equal(t, o.lookUp("pro")[0].uses(), "A limit that the app chose: 2 used")
		} else {
			equal(t, o.verdicts("pro"), "api allowed")
			equal(t, o.lookUp("pro")[0].uses(), "3 per hour: 2 used, 1 left")
		}
		o.expect(t, "422", at("GET /limits?lookup", "X-Limiter-Lookup: nobody"), at("GET /limits?lookup", "X-Limiter-Lookup: %20"))
	})
}

func TestLookUpNeedsNoPlanInAnotherProcess(t *testing.T) {
	redis := testserver.StartRedis(t)
	instance := func() operator {
		o, _ := watching(t, dashboard.Config{}, limiter.Config{
			Name: "api", Key: limiter.ByHeader("K"), Storage: testserver.Storage(t, redis.Addr),
			LimitsFunc: func(*fiber.Ctx) []limiter.Limit {
				return []limiter.Limit{{Max: 9, Window: time.Hour}, {Name: "quota", Max: 2, Period: limiter.Year}}
			},
		})
		return o
	}
	busy, idle := instance(), instance()
	busy.expect(t, "200 200 429", get("K: ada"))
	equal(t, idle.verdicts("ada"), "api refused")
	equal(t, idle.lookUp("ada")[0].uses(), "9 per hour: 2 used, 7 left; quota: 2 per calendar year: 2 used, 0 left")
	idle.do("unblock", "ada", 0, "not done: The key was not blocked")
	idle.do("reset", "ada", 0, "done")
	testserver.Eventually(t, patient, "the customer to be admitted", func() bool { return busy.send(get("K: ada")).StatusCode() == 200 })
}

func TestLookUpByHash(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		o, limiters := watching(t, dashboard.Config{},
			limiter.Config{Name: "outer", Max: 9, Window: "1h", Storage: store},
			limiter.Config{Name: "api", Max: 1, Window: "1h", Key: limiter.ByHeader("K"), Storage: store})
		o.expect(t, "200 429", get("K: ada"))
		hash := o.data().Keys[0].Key
		for _, pasted := range []string{hash, " " + strings.ToUpper(hash), "key=" + hash, `"key":"` + hash + `",`, "app:rl1_rec_" + hash} {
			equal(t, o.verdicts(pasted), "api refused")
		}
		o.do("reset", hash, 0, "done")
		o.expect(t, "200", get("K: ada"))

		neverRefused, err := limiters[0].HashOf(limiter.IPKey(netip.MustParseAddr(client)))
		testserver.Must(t, err)
		found := o.lookUp(neverRefused.String())
		equal(t, len(found), 1)
		equal(t, found[0].uses(), "9 per hour: 3 used, 6 left")
		if store == nil {
			equal(t, found[0].Limiter, "outer")
		} else {
			equal(t, found[0].Limiter, "an unknown limiter")
			o.do("block", neverRefused.String(), 60, "not done: A hash does not name its limiter")
		}
		equal(t, o.find(strings.Repeat("5", len(hash))).LostHash, true)
	})
}

func TestLookUpSaysWhatItCouldNotCheck(t *testing.T) {
	o, _ := watching(t, dashboard.Config{},
		limiter.Config{Name: "site", Max: 9},
		limiter.Config{Name: "forms", Max: 1, Window: "1h", Key: limiter.Join(limiter.ByHeader("Org"), limiter.ByIP())})
	o.expect(t, "200 429 429", get("Org: acme"))
	found := o.find(client)
	equal(t, fmt.Sprint(found.Skipped), "[{forms it counts by the header Org and address}]")
	equal(t, len(found.Refusals), 1)
	equal(t, fmt.Sprint(found.Refusals[0].Limiter, " ", found.Refusals[0].Recent), "forms 2")
}
