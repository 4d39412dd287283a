package e2e

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

var screenshots = flag.String("screenshots", "", "save the dashboard's screenshots in this `directory`")

const markup = `<img/src=x/onerror=document.title="owned">`

func browser(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testserver.Program(t, "chromium")),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(time.Minute))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func TestDashboardInChromium(t *testing.T) {
	board, err := dashboard.New(func(c *fiber.Ctx) bool { return c.Query("token") == "letmein" })
	testserver.Must(t, err)
	redis := testserver.StartRedis(t)
	app := fiber.New(fiber.Config{
		DisableStartupMessage: true, ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true, TrustedProxies: []string{"127.0.0.1"},
	})
	app.Use("/ops/limits", board.Handler())
	app.Use("/api", limiter.New(limiter.Config{Name: "api", Max: 20, Window: "10s", Observer: board}), ok)
	app.Use("/login", limiter.New(limiter.Config{Name: "login", Max: 2, Window: "15m", Observer: board, Storage: testserver.Storage(t, redis.Addr)}), ok)
	app.Use("/trial", limiter.New(limiter.Config{Name: "<b>trial</b>", Max: 1, Window: "1d", Observer: board, DryRun: true}), ok)
	url, ctx := listen(t, app), browser(t)

	eval := func(script string) string {
		t.Helper()
		result, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+script+")"))
		testserver.Must(t, err)
		return result
	}
	shows := func(texts ...string) {
		t.Helper()
		for _, text := range texts {
			testserver.Eventually(t, patient, "the page to show "+text, func() bool { return strings.Contains(eval("document.body.innerText"), text) })
		}
	}
	// look returns the page's background, having checked that it fits the screen.
	look := func(name string, width int64, scheme string) string {
		t.Helper()
		testserver.Must(t, chromedp.Do(ctx, chromedp.EmulateViewport(width, 700)))
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		testserver.Must(t, err)
		png, err := chromedp.Run(ctx, chromedp.FullScreenshot(100))
		testserver.Must(t, err)
		if *screenshots != "" {
			testserver.Must(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
		}
		if eval("document.documentElement.scrollWidth <= innerWidth") != "true" {
			t.Errorf("%s scrolls sideways", name)
		}
		return eval("getComputedStyle(document.body).backgroundColor")
	}

	testserver.Must(t, chromedp.Do(ctx, chromedp.Navigate(url+"/ops/limits?token=letmein")))
	shows("Live", "this process's traffic", "No refusals yet")
	look("empty", 1200, "light")

	wantAdmitted(t, keepAlive, 2, 2, url+"/trial")
	for i := range 60 {
		fetch(t, keepAlive, url+"/api/contacts", fmt.Sprint("X-Forwarded-For: 198.51.100.", i%7))
	}
	for range 23 {
		fetch(t, keepAlive, url+"/api/export", "X-Forwarded-For: 2001:db8:85a3:8d3:1319:8a2e:370:7348")
	}
	for range 3 {
		fetch(t, keepAlive, url+"/login", "X-Forwarded-For: 203.0.113.5")
	}
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://")) // net/http would escape the path
	testserver.Must(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /login/%s HTTP/1.1\r\nHost: test\r\nX-Forwarded-For: 203.0.113.5\r\nContent-Length: 0\r\n\r\n", markup)
	testserver.Must(t, err)

	shows("POST /login/"+markup, "<b>trial</b>", "203.0.113.5", "2 / 15 min", "redis", "84 admitted", "5 refused", "1 (dry run)")
	if got := eval(`[document.title, document.querySelectorAll("img, td b").length, document.querySelectorAll("rect.refused").length > 0]`); got != "Rate limits,0,true" {
		t.Errorf("title, injected elements, bars: %s", got)
	}
	if got := eval(`(() => { try { document.body.innerHTML = "<p>"; } catch (e) { return e.name; } })()`); got != "TypeError" {
		t.Errorf("the policy lets markup in: %s", got)
	}
	if look("light", 1200, "light") == look("phone", 375, "dark") {
		t.Error("dark is the same as light")
	}
	redis.Kill()
	flood(t, keepAlive, 5, url+"/login")
	shows("store down")
}
