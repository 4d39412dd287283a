package e2e

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

func TestTwoCopiesOfTheCRMBehindNginx(t *testing.T) {
	t.Parallel()
	binary, redis := testserver.Build(t, "github.com/limiter/limiter/examples/crm"), testserver.StartRedis(t)
	start := func(apiLimit string) process {
		return startApp(t, binary, "RATE_LIMIT_STORAGE=redis://"+redis.Addr, "API_RATE_LIMIT="+apiLimit, "AUTH_RATE_LIMIT=")
	}
	a, b := start("10/1h"), start("10/1h")
	front := "http://" + startNginx(t, a.url, b.url)
	jar, _ := cookiejar.New(nil)
	ada := &http.Client{Jar: jar, Timeout: patient}
	resp, err := ada.PostForm(a.url+"/api/auth/sign-in/email", url.Values{"email": {"ada@example.com"}, "password": {"open-sesame"}})
	testserver.Must(t, err)
	testserver.Must(t, resp.Body.Close())
	wantAdmitted(t, ada, 4, 4, front+"/api/contacts")
	wantAdmitted(t, ada, 5, 3, b.url+"/api/reports")

	p := openTab(t, front)
	p.press(`[value="admin@example.com"]`)
	testserver.Eventually(t, patient, "the sign-in", func() bool { return strings.Contains(p.eval("answer.document.body?.innerText"), "staff") })
	p.do(chromedp.Navigate(a.url + "/limits"))
	p.shows("#keys", "127.0.0.1 reports") // though only the other has refused

	p.do(chromedp.Navigate(front + "/limits"))
	p.shows("#sharing", "every instance that reports to the dashboard's store: 2 now")
	p.shows(".legend", "9 admitted 2 refused")
	p.shows("#stores", "Redis Working all 2 instances")
	p.lookUp(p.text("#keys .hash"))
	p.shows("#found", "is refused by reports")
	p.lookUp("Ada@example.com")
	p.shows("#standings", "daily: 3 per calendar day 3 used, 0 left", "10 per hour 9 used, 1 left")
	p.press(`[aria-label="Grant more: daily: 3 per calendar day"]`)
	p.shows("dialog", "Grant more to Ada@example.com?", "reports, daily: 3 per calendar day.")
	p.tabTo("#amount")
	p.do(chromedp.KeyEvent("2"), chromedp.KeyEvent(kb.Enter))
	p.shows("#receipt", "Granted in reports.")
	p.shows("#standings", "3 used, 2 granted, 2 left")
	p.confirm("Block: API_RATE_LIMIT", "scraping <b>contacts</b>", "only /api/*", "This adds no block to", "A new sign-in")
	p.shows("#receipt", "Blocked in API_RATE_LIMIT.")
	wantAdmitted(t, ada, 2, 0, front+"/api/contacts")
	p.shows("#blocks", "API_RATE_LIMIT", "in 60 min admin@example.com scraping <b>contacts</b>")
	for _, width := range []int64{375, 1280} {
		p.view(width, "light")
		p.wantNoWordBroken()
		p.save(fmt.Sprint("crm", width))
	}

	// A deploy: nginx goes on with the copy that is left.
	b.Kill()
	next := start("20/1h")
	p.shows("#warnings", "Gone quiet:", "The limits differ on")
	p.shows("#limiters", "API_RATE_LIMIT On 1 of 2 instances 20 per hour")
	p.want("whereWords()", "on the 2 instances that report. Other instances were not checked") // as in "No refusals on"
	p.save("deploy")
	a.Kill()
	p.do(chromedp.Navigate(next.url + "/limits"))
	p.shows("#blocks", "admin@example.com scraping")
	p.confirm("Lift: API_RATE_LIMIT", "", "keeps the counts")
	p.shows("#lifted", "Lifted in API_RATE_LIMIT.")
	p.shows("#blocks-note", "None is listed.")
	wantAdmitted(t, ada, 12, 11, next.url+"/api/contacts")
}

// An instance that counts in its own memory is reached through the proxy in its turn.
func TestLiftingABlockInAnotherInstancesMemory(t *testing.T) {
	t.Parallel()
	redis := testserver.StartRedis(t)
	a, api := fleetMember(t, testserver.Storage(t, redis.Addr), nil)
	b, _ := fleetMember(t, testserver.Storage(t, redis.Addr), nil)
	c, _ := fleetMember(t, testserver.Storage(t, redis.Addr), nil)
	testserver.Must(t, api.Block(t.Context(), limiter.HeaderKey("K", "ada"), time.Hour))
	p := openTab(t, "http://"+startNginx(t, a, b, c)+pagePath)
	p.shows("#blocks", " only ", "The app's code")
	p.confirm("Lift: api", "", "Only on ")
	p.shows("#lifted", "Lifted in api.")
	if got := fetch(t, keepAlive, a+"/api", "K: ada").status; got != 200 {
		t.Errorf("the customer gets %d, want 200", got)
	}
}

// fleetMember shares its dashboard through one store, and counts in another.
func fleetMember(t *testing.T, shared, counts fiber.Storage) (url string, api *limiter.Limiter) {
	board, app := newDashboard(t, dashboard.Config{Storage: shared, Manage: hasToken}), behindProxy()
	api, err := limiter.NewLimiter(limiter.Config{
		Name: "api", Key: limiter.ByHeader("K"), Storage: counts, StorageTimeout: 2 * time.Second, Observer: board,
		LimitFunc: func(*fiber.Ctx) limiter.Limit { return limiter.Limit{Max: 2, Window: time.Hour} },
	})
	testserver.Must(t, err)
	app.All("/ops/limits", board.Handler())
	app.Get("/api", api.Handler(), ok)
	return listen(t, app), api
}

// fleetStore is a server that instances can connect to, and that can fail.
type fleetStore struct {
	connect    func() fiber.Storage
	stop, back func()
}

var fleetStores = map[string]func(*testing.T) fleetStore{
	"Postgres": func(t *testing.T) fleetStore {
		server, url := testserver.StartPostgres(t)
		return fleetStore{func() fiber.Storage { return store{"postgres", url}.open(t).Storage }, server.Kill, server.Restart}
	},
	"MySQL": func(t *testing.T) fleetStore {
		server, dsn := testserver.StartMariaDB(t)
		return fleetStore{func() fiber.Storage { return store{"mysql", dsn}.open(t).Storage }, server.Freeze, server.Thaw}
	},
	"Redis": func(t *testing.T) fleetStore { // a cluster, of which one node fills up
		d := deployments["Cluster"](t)
		room := func(bytes string) func() { return func() { d.servers[1].Do("CONFIG", "SET", "maxmemory", bytes) } }
		return fleetStore{func() fiber.Storage { return d.connect(t) }, room("1"), room("0")}
	},
}

func TestFleetOnSQLAndOnACluster(t *testing.T) {
	t.Parallel()
	for name, start := range fleetStores {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			first, second := s.connect(), s.connect()
			busy, _ := fleetMember(t, first, first)
			idle, _ := fleetMember(t, second, second)
			wantStatus := func(n, want int, key string) {
				t.Helper()
				if got := repeat(t, n, busy+"/api", "203.0.113.5", "K: "+key); got != want {
					t.Errorf("%s gets %d, want %d", key, got, want)
				}
			}
			wantStatus(3, 429, "ada")
			wantStatus(1, 200, "bob")

			p := openTab(t, idle+pagePath)
			p.shows(".legend", "3 admitted 1 refused")
			p.shows("#stores", name+" Working all 2 instances")
			p.lookUp("ada")
			p.shows("#standings", "Refused: over the limit", "2 per hour 2 used, 0 left")
			p.lookUp("bob")
			p.confirm("Block: api", "fraud", "Block bob?")
			p.shows("#receipt", "Blocked in api.")
			wantStatus(1, 429, "bob")

			p.do(chromedp.Navigate(busy + pagePath))
			p.shows("#blocks", "fraud")
			s.stop()
			p.shows("#banner", name+" is down")
			s.back()
			p.shows("#stores", name+" Working all 2 instances")
			p.shows("#outages", ", after ")
		})
	}
}
