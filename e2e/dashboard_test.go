package e2e

import (
	"fmt"
	"log/slog"
	"net"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

const (
	markup      = `<img/src=x/onerror=document.title="owned">`
	longAddress = "2001:1db8:85a3:18d3:1319:8a2e:1370:7348"
	pagePath    = "/ops/limits?token=letmein"
)

func hasToken(c *fiber.Ctx) bool { return c.Query("token") == "letmein" }

func newDashboard(t *testing.T, config dashboard.Config) *dashboard.Dashboard {
	config.Logger = slog.New(slog.DiscardHandler)
	board, err := dashboard.New(hasToken, config)
	testserver.Must(t, err)
	return board
}

func behindProxy() *fiber.App {
	return fiber.New(fiber.Config{
		DisableStartupMessage: true, ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true, TrustedProxies: []string{"127.0.0.1"},
	})
}

func repeat(t *testing.T, n int, url, address string, headers ...string) (lastStatus int) {
	for range n {
		lastStatus = fetch(t, keepAlive, url, append(headers, "X-Forwarded-For: "+address)...).status
	}
	return lastStatus
}

func TestDashboardShowsTraffic(t *testing.T) {
	t.Parallel()
	board, app := newDashboard(t, dashboard.Config{Manage: hasToken}), behindProxy()
	longRoute := "/" + strings.Repeat("wide", 25)
	app.Use("/ops/limits", board.Handler())
	app.Use(limiter.New(limiter.Config{Name: "site", Max: 1000, Observer: board}))
	app.Use("/login", limiter.New(limiter.Config{Name: "login", Max: 2, Window: "15m", Observer: board}), ok)
	app.Use("/trial", limiter.New(limiter.Config{Name: "<b>trial</b>", Max: 1, Window: "1d", Observer: board, DryRun: true}), ok)
	app.Get(longRoute, limiter.New(limiter.Config{Max: 1, Window: "1h", Observer: board}), ok)
	url := listen(t, app)
	p := openTab(t, url+pagePath)
	p.shows("#limiters", "site 1,000 per minute address every path", "2 per 15 min", "GET "+longRoute, "Dry run")
	p.shows("body", "Live", "This page shows only one instance", "Other instances were not checked")
	p.save("empty")

	repeat(t, 2, url+"/trial", "198.51.100.1")
	repeat(t, 32, url+"/login", "203.0.113.5")
	repeat(t, 3, url+longRoute, longAddress)
	repeat(t, 3, url+"/login/"+strings.Repeat("long", 100), "198.51.100.2")
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://")) // net/http would escape the path
	testserver.Must(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /login/%s HTTP/1.1\r\nHost: test\r\nX-Forwarded-For: 203.0.113.5\r\nContent-Length: 0\r\n\r\n", markup)
	testserver.Must(t, err)

	p.shows(".legend", "7 admitted 34 refused")
	p.shows("#latest", "POST /login/"+markup, "<b>trial</b>", "Dry run: let through", "2 per 15 min", "in 15 min 31", "…")
	p.want(`document.querySelectorAll("#latest tbody tr").length`, "4")
	p.lookUp(markup)
	p.want(`[document.title, document.querySelectorAll("img, td b").length, document.querySelectorAll("rect.refused").length > 0]`, "Rate limits,0,true")
	p.want(`(() => { try { document.body.innerHTML = "<p>"; } catch (e) { return e.name; } })()`, "TypeError")
	p.tabTo("#chart")
	p.do(chromedp.KeyEvent(kb.ArrowLeft))
	p.shows("#readout", "admitted,")

	p.lookUp(longAddress)
	for _, width := range []int64{320, 375, 600, 705, 768, 993, 1024, 1280} {
		p.view(width, "light")
		p.save(fmt.Sprint("width", width))
		p.want("[innerWidth, document.documentElement.scrollWidth <= innerWidth]", fmt.Sprint(width, ",true"))
		p.want(`[...document.querySelectorAll("td div, .typed")].filter(e => e.scrollWidth > e.clientWidth || e.matches(".address, .typed") && e.offsetHeight > 25 ||
			e.getBoundingClientRect().right > e.closest("section").getBoundingClientRect().right).map(e => innerWidth + " " + e.textContent)`, "")
	}
	const background = "getComputedStyle(document.body).backgroundColor"
	light := p.eval(background)
	p.view(375, "dark")
	if p.eval(background) == light {
		t.Error("dark is the same as light")
	}
}

func TestDashboardBlocksAndClears(t *testing.T) {
	t.Parallel()
	board, app := newDashboard(t, dashboard.Config{Manage: func(c *fiber.Ctx) bool { return c.Query("role") == "admin" }}), behindProxy()
	var urls sync.Map
	app.Use(func(c *fiber.Ctx) error {
		urls.Store(strings.Clone(c.OriginalURL()), true)
		return c.Next()
	})
	app.All("/ops/limits", board.Handler())
	app.Get("/get/limits", board.Handler())
	app.Get("/api", limiter.New(limiter.Config{Name: "api", Max: 2, Window: "1h", Key: limiter.ByHeader("X-API-Key"), Observer: board}), ok)
	url := listen(t, app)
	wantStatus := func(n, want int) {
		t.Helper()
		if got := repeat(t, n, url+"/api", "203.0.113.5", "X-API-Key: hunter2"); got != want {
			t.Errorf("the customer gets %d, want %d", got, want)
		}
	}
	wantStatus(3, 429)

	p := openTab(t, url+pagePath)
	visit := func(path string) {
		p.do(chromedp.Navigate(url + path))
		p.shows("#status", "Live")
		p.lookUp(" hunter2 ")
	}
	visit(pagePath)
	p.shows("#standings", "Refused: over the limit until", "2 per hour 2 used, 0 left")
	p.want(`document.querySelectorAll("#standings button").length`, "0")

	visit("/get/limits?token=letmein&role=admin")
	p.press(`[aria-label="Clear counts: api"]`)
	p.press("#proceed")
	p.shows("#receipt", "Nothing was changed", "mount it with app.All")

	visit(pagePath + "&role=admin")
	p.press(`[aria-label="Clear counts: api"]`)
	p.shows("dialog", "Clear the counts of hunter2?")
	p.do(chromedp.KeyEvent(kb.Enter)) // the focus starts on Cancel
	wantStatus(1, 429)
	p.press(`[aria-label="Clear counts: api"]`)
	p.press("#proceed")
	p.shows("#receipt", "Cleared in api.")
	p.shows("#found", "is not being refused by api. Refusals in the last 5 minutes: 2, by api.", "Any other instance has its own counts")
	wantStatus(1, 200)

	p.view(375, "dark", chromedp.EmulateMobile, chromedp.EmulateTouch)
	p.do(chromedp.Tap(`[aria-label="Block: api"]`))
	p.shows("dialog", "Block hunter2?")
	p.tabTo("#length")
	p.do(chromedp.KeyEvent(kb.ArrowDown))
	p.save("confirm")
	p.do(chromedp.Tap("#proceed"))
	p.shows("#standings", "Blocked until", "in 6 hours")
	p.shows("#blocks", "in 6 hours", "an operator at")
	wantStatus(1, 429)
	for requested := range urls.Range {
		if strings.Contains(requested.(string), "hunter2") {
			t.Errorf("the key is in %s", requested)
		}
	}
}

func TestDashboardBlocksWhileTheStoreHangs(t *testing.T) {
	t.Parallel()
	redis := testserver.StartRedis(t)
	store := testserver.Storage(t, redis.Addr)
	board, app := newDashboard(t, dashboard.Config{Storage: store, Manage: hasToken}), behindProxy()
	app.All("/ops/limits", board.Handler())
	app.Get("/api", limiter.New(limiter.Config{Name: "api", Storage: store, StorageTimeout: 3 * time.Second, Observer: board}), ok)
	url := listen(t, app)
	p := openTab(t, url+pagePath)
	p.shows("#status", "Live")
	p.lookUp("203.0.113.5")
	p.press(`[aria-label="Block: api"]`)
	p.shows("dialog", "Nothing is counted for this key in api")
	p.tabTo("#proceed")

	signal(t, redis, syscall.SIGSTOP)
	p.do(chromedp.KeyEvent(kb.Enter))
	p.shows("#receipt", "Waiting for an answer", "Not confirmed in api.", "once the store is back")
	p.shows("#sharing", "This page shows only one instance", "cannot be read")
	p.shows("#blocks", "Not confirmed")
	p.save("hangs")

	signal(t, redis, syscall.SIGCONT)
	p.shows("#status", "Live")
	p.shows("#blocks", "in 60 min an operator at")
	if got := repeat(t, 1, url+"/api", "203.0.113.5"); got != 429 {
		t.Errorf("the customer gets %d, want 429", got)
	}
}

func TestDashboardThroughAnOutage(t *testing.T) {
	t.Parallel()
	board, app, redis := newDashboard(t, dashboard.Config{}), behindProxy(), testserver.StartRedis(t)
	store := testserver.Storage(t, redis.Addr)
	app.Get("/ops/limits", board.Handler())
	app.Get("/api", limiter.New(limiter.Config{Name: "api", Storage: store, Observer: board}), ok)
	app.Get("/pay", limiter.New(limiter.Config{Name: "payments", Storage: store, OnStorageError: limiter.FailClosed, Observer: board}), ok)
	url := listen(t, app)
	p := openTab(t, url+pagePath)
	p.shows("#stores", "Redis Working")
	p.want(`document.querySelectorAll("#stores tbody tr").length`, "1")

	redis.Kill() // and no request finds out
	p.shows("#banner", "Redis is down, since")
	p.want(`(scrollTo(0, 1e4), [scrollY > 0, byId("banner").getBoundingClientRect().top > 0, byId("status").textContent])`, "true,true,Store down")
	p.shows("#warnings", "For api, each process counts by itself.", "For payments, every request gets a 503.")
	repeat(t, 3, url+"/pay", "203.0.113.5")
	p.refresh()
	p.shows(".legend", "0 admitted 0 refused 3 got a 503")
	p.shows("#latest", "503: the store failed")
	p.shows("#keys", "503: the store failed")
	p.lookUp("203.0.113.5")
	p.shows("#standings", "The store did not answer")
	p.save("outage")

	redis.Restart()
	p.shows("#stores", "Redis Working")
	p.shows("#outages", ", after ")
	p.want(`[document.querySelectorAll("#outages tbody tr").length, byId("banner").checkVisibility()]`, "1,false")
}

func TestDashboardSaysWhenItIsNotLive(t *testing.T) {
	t.Parallel()
	var running atomic.Pointer[dashboard.Dashboard]
	running.Store(newDashboard(t, dashboard.Config{}))
	app := behindProxy()
	app.Get("/ops/limits", func(c *fiber.Ctx) error { return running.Load().Handler()(c) })
	app.Get("/api", limiter.New(limiter.Config{Name: "api", Observer: running.Load()}), ok)
	url := listen(t, app)
	p := openTab(t, url+pagePath)
	p.shows("#status", "Live")

	p.press("#pause")
	repeat(t, 2, url+"/api", "203.0.113.5")
	p.refresh()
	p.shows("#stale", "This page is paused. The last update was at")
	p.press("#pause")
	p.shows(".legend", "2 admitted")

	running.Store(newDashboard(t, dashboard.Config{}))
	p.shows("#restart", "The app has restarted")
	testserver.Must(t, app.ShutdownWithTimeout(patient))
	p.shows("#stale", "not updating, because the app does not answer. The last update was at")
	p.view(320, "light")
	p.want(`(scrollTo(0, 1e4), [scrollY > 0, document.querySelector("#stale").getBoundingClientRect().top > 0])`, "true,true")
	p.save("stale")
}

func TestDashboardUnderPrefork(t *testing.T) {
	t.Parallel()
	f := startFamily(t, exec.Command("env", "DASHBOARD=1", testserver.Build(t, "./preforkapp")))
	wantAdmitted(t, fresh, 400, 100, f.url+"/watched")
	p := openTab(t, f.url+"/limits")
	p.shows(".legend", "100 admitted 300 refused")
	p.shows("#sharing", "all the app's Prefork processes")

	p.want(`document.querySelectorAll("#instances tbody tr").length`, "4")
	testserver.Eventually(t, patient, "every child to show the same", func() bool {
		_, answers := flood(t, fresh, 40, f.url+"/limits?data")
		for answer := range answers {
			if !strings.Contains(answer, `"admitted":400,`) || !strings.Contains(answer, `"count":300,`) || !strings.Contains(answer, `"refusals":300,`) {
				return false
			}
		}
		return true
	})
	p.lookUp("127.0.0.1")
	p.press(`[aria-label^="Clear counts"]`)
	p.press("#proceed")
	p.shows("#receipt", "Cleared in GET /watched #2.")
	wantAdmitted(t, fresh, 120, 100, f.url+"/watched")
}
