package behaviour

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

func openDashboard(t *testing.T) *dashboard.Dashboard {
	d, err := dashboard.New(func(c *fiber.Ctx) bool { return c.Get("Role") == "admin" })
	testserver.Must(t, err)
	return d
}

func TestDashboardAuthorization(t *testing.T) {
	if _, err := dashboard.New(nil); err == nil {
		t.Error("made without authorization")
	}
	app, d := fiber.New(), openDashboard(t)
	app.Use("/limits", d.Handler())
	app.Group("/:tenant/ops").Get("/", d.Handler())
	for request, want := range map[string]int{
		"GET /limits guest": 403, "GET /limits?data guest": 403, "GET /LIMITS/x/?data guest": 403, "POST /limits guest": 403,
		"HEAD /a/ops?data guest": 403, "GET /limits/ admin": 200, "GET /acme/ops?data admin": 200, "POST /limits admin": 405,
		"GET /limitsx?data guest": 404,
	} {
		parts := strings.Fields(request)
		req := httptest.NewRequest(parts[0], parts[1], nil)
		req.Header.Set("Role", parts[2])
		resp, err := app.Test(req)
		testserver.Must(t, err)
		if resp.StatusCode != want || want == 200 && !strings.HasPrefix(resp.Header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s: got %d with %v, want %d", request, resp.StatusCode, resp.Header, want)
		}
	}
}

func TestDashboardCountsEachRequestOnce(t *testing.T) {
	app, board := appWithDashboard(t)
	broken, others := &faulty{}, new(recorder)
	broken.set(refuses)
	app.Use(limiter.New(limiter.Config{Name: "outer", Max: 100, Observer: limiter.Observers(others, limiter.Observers(board), board)}))
	app.Use(limiter.New(limiter.Config{Name: "trial", Max: 1, DryRun: true, Observer: board}))
	app.Get("/open", ok)
	app.Get("/shut", limiter.New(limiter.Config{Name: "shut", LimitFunc: refuseAll, Observer: board}), ok)
	app.Get("/unobserved", limiter.New(limiter.Config{Name: "unobserved", LimitFunc: refuseAll}), ok)
	app.Get("/broken", limiter.New(limiter.Config{Name: "broken", Storage: broken, OnStorageError: limiter.FailClosed, Observer: board}), ok)
	o := operator{t, serve(app)}

	o.expect(t, strings.Repeat("429 ", 30), at("GET /shut"))
	equal(t, o.data().headline(), "0 30 0")
	o.expect(t, "200 200 429 503", at("GET /open"), at("GET /open"), at("GET /unobserved"), at("GET /broken"))
	data := o.data()
	equal(t, data.headline(), "2 31 1")
	equal(t, data.Limiters[0].Admitted, 34)
	equal(t, len(others.decisions), 34)
	equal(t, data.Keys[0].Outcome+" "+data.Keys[1].Outcome+" "+data.Keys[2].Outcome, "would_refuse refused unavailable")
	equal(t, data.Latest[0].Outcome, "unavailable")
}

func TestDashboardListsLimitersBeforeTraffic(t *testing.T) {
	t.Setenv("SEARCH_LIMIT", "off")
	app, board := appWithDashboard(t)
	limit := func(cfg limiter.Config) fiber.Handler {
		cfg.Observer = board
		return limiter.New(cfg)
	}
	app.Use(limit(limiter.Config{
		Name: "api", Key: limiter.FirstOf(limiter.ByUser("user"), limiter.ByIP()), Include: []string{" /api/* "}, Exclude: []string{"/api/health"},
		Limits: []limiter.Limit{{Max: 10, Window: time.Second, Burst: 20}, {Name: "quota", Max: 100_000, Period: limiter.Month}},
	}))
	app.Post("/forms/:org", limit(limiter.Config{Max: 3, DryRun: true, Key: limiter.Join(limiter.ByParam("org"), limiter.ByIP())}), ok)
	app.Get("/search", limit(limiter.Config{LimitEnv: "SEARCH_LIMIT"}), ok)
	app.Use("/plans", limit(limiter.Config{Name: "plans", LimitFunc: refuseAll, Key: limiter.ByHeader("X-API-Key")}))
	wrapped := limit(limiter.Config{Max: 7, Window: "90s"})
	app.Get("/wrapped", func(c *fiber.Ctx) error { return wrapped(c) }, ok)
	o := operator{t, serve(app)}

	const memory = "The process's memory"
	rows := o.data().Limiters
	for i, want := range []string{
		"{api user, or else address " + memory + " [10 per second, in bursts of up to 20 quota: 100,000 per calendar month] [only /api/* except /api/health] false false 0 0 0}",
		"{POST /forms/:org the path's :org and address " + memory + " [3 per minute] [POST /forms/:org] false true 0 0 0}",
		"{SEARCH_LIMIT address " + memory + " [None] [GET /search] true false 0 0 0}",
		"{plans the header X-API-Key " + memory + " [The app chooses for each request otherwise 5 per minute] [/plans] false false 0 0 0}",
	} {
		equal(t, fmt.Sprint(rows[i]), want)
	}
	equal(t, strings.Contains(rows[4].Name, "TestDashboardListsLimitersBeforeTraffic"), true)
	equal(t, rows[4].Limits[0], "7 per 90 s")
	o.expect(t, "200", at("GET /wrapped"))
	equal(t, fmt.Sprint(o.data().Limiters[4]), "{7/1m30s address "+memory+" [7 per 90 s] [] false false 1 0 0}")
}

func TestDashboardBlamesTheRightAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app, board := appWithDashboard(t)
		login := mustLimiter(t, limiter.Config{Name: "login", Max: 1, Window: "15m", Key: limiter.ByHeader("Account"), Observer: board})
		app.Use(login.Handler(), ok)
		o := operator{t, serve(app)}
		o.expect(t, "200 429 429 429", from("203.0.113.66", "Account: ada"))
		time.Sleep(time.Minute)
		o.expect(t, "429", from("192.0.2.7", "Account: ada"))

		data := o.data()
		hash, err := login.HashOf(limiter.HeaderKey("Account", "ada"))
		testserver.Must(t, err)
		equal(t, fmt.Sprint(data.Keys), "[{"+hash.String()+" refused 4 [{203.0.113.66 3} {192.0.2.7 1}]}]")
		equal(t, len(data.Latest), 2)
		equal(t, data.Latest[1].Count, 3)
		equal(t, data.Latest[0].Limit, "1 per 15 min")
		equal(t, data.Latest[0].WaitTo-data.Latest[0].Time, (14 * time.Minute).Milliseconds())
	})
}

func TestDashboardCountsEachKeyAtEachAddress(t *testing.T) {
	o, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "api", LimitFunc: refuseAll, Key: limiter.ByHeader("K")})
	for range 10 {
		for key := range 6 {
			o.expect(t, "429", get(fmt.Sprint("K: ", key)))
		}
	}
	data := o.data()
	var counts []int
	for _, row := range data.Latest {
		counts = append(counts, row.Count)
	}
	equal(t, fmt.Sprint(counts, " and ", data.NotInLatest, " left out"), "[10 10 10 10 10] and 10 left out")
	equal(t, len(o.find(client).Refusals), 6)

	for range 5 {
		for host := range 5 {
			o.expect(t, "429", from(fmt.Sprint("203.0.113.", host), "K: roams"))
		}
	}
	data = o.data()
	equal(t, data.Keys[0].Refusals, 25)
	equal(t, fmt.Sprint(data.Keys[0].Sources), "[{203.0.113.4 5} {203.0.113.3 5} {203.0.113.2 5}]")
	equal(t, data.AtLeast, false)
}

func TestDashboardShowsFallbackLockoutAndUnlimited(t *testing.T) {
	plans := map[string][]limiter.Limit{"staff": {limiter.Unlimited}}
	o, _ := watching(t, dashboard.Config{}, limiter.Config{
		Name: "api", Max: 2, Window: "1h", Lockout: []time.Duration{15 * time.Minute, time.Hour},
		LimitsFunc: func(c *fiber.Ctx) []limiter.Limit { return plans[c.Get("Plan")] },
	})
	o.expect(t, "200 200 200 200", get(), get("Plan: staff"))
	row := o.data().Limiters[0]
	equal(t, strings.Join(row.Limits, "; "), "The app chooses for each request; otherwise 2 per hour; Locks out for 15 min, then 1 hour")
	equal(t, fmt.Sprint(row.Admitted, " admitted, ", row.Unlimited, " unlimited"), "1 admitted, 3 unlimited")
}

func TestDashboardHasARowForEachLimiterOfAll(t *testing.T) {
	app, board := appWithDashboard(t)
	user := mustLimiter(t, limiter.Config{Name: "user", Max: 2, Window: "1h", Key: limiter.ByHeader("K"), Observer: board})
	org := mustLimiter(t, limiter.Config{Name: "org", Max: 3, Window: "2h", Observer: board})
	app.Get("/", limiter.All(user, org), ok)
	o := operator{t, serve(app)}
	o.expect(t, "200 200 429", get("K: ada"))
	o.expect(t, "200 429", get("K: bob"))
	o.expect(t, "429", get("K: ada")) // both refuse
	data := o.data()
	equal(t, data.headline(), "3 3 0")
	for i, want := range []string{"user [GET /] 3 2", "org [GET /] 3 2"} {
		row := data.Limiters[i]
		equal(t, fmt.Sprint(row.Name, " ", row.Paths, " ", row.Admitted, row.Refused), want)
	}
}

func TestDashboardCallsAFullRedisDown(t *testing.T) {
	redis := testserver.StartRedis(t)
	redis.Do("CONFIG", "SET", "maxmemory", "1")
	o, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "api", Storage: testserver.Storage(t, redis.Addr)})
	testserver.Eventually(t, patient, "the store to be called down", func() bool {
		state := o.data().Stores[0].State
		if state == "working" {
			t.Fatal("a full Redis is called working")
		}
		return state == "down"
	})
}

func TestDashboardKnowsAQuietStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		app, board := appWithDashboard(t)
		store := &faulty{}
		for _, name := range []string{"a", "b"} {
			mustLimiter(t, limiter.Config{Name: name, Storage: store, Observer: board})
		}
		o := operator{t, serve(app)}
		// poll is an open page, on an app that has no other traffic.
		poll := func() *pageData {
			time.Sleep(5 * time.Second)
			o.data()
			synctest.Wait()
			return o.data()
		}
		data := poll()
		heard := time.Now().UnixMilli()
		equal(t, fmt.Sprint(data.Stores), fmt.Sprintf("[{The app's storage working %d}]", heard))
		store.set(refuses)
		data = poll()
		equal(t, fmt.Sprint(data.Stores), fmt.Sprintf("[{The app's storage down %d}]", heard))
		equal(t, o.verdicts(client), "a failed, b failed")
		store.heal()
		data = poll()
		equal(t, data.Stores[0].State, "working")
		equal(t, len(data.Outages), 1)
		equal(t, data.Outages[0].End > data.Outages[0].Began, true)
	})
}

// sparing is a user's Observer that passes only refusals to the dashboard in it.
type sparing struct{ *dashboard.Dashboard }

func (s sparing) OnDecision(d limiter.Decision) {
	if d.Outcome == limiter.Refused {
		s.Dashboard.OnDecision(d)
	}
}

func TestDashboardInsideAnotherObserver(t *testing.T) {
	app, board := appWithDashboard(t)
	app.Use(limiter.New(limiter.Config{Name: "api", Max: 1, Observer: sparing{board}}), ok)
	o := operator{t, serve(app)}
	o.expect(t, "200 429", get())
	data := o.data()
	equal(t, data.headline(), "0 1 0")
	equal(t, data.Limiters[0].Name, "api")
	equal(t, o.verdicts(client), "")
}
