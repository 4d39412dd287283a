package e2e

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cors"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// Each call has a preflight, and a URL of its own so that none is cached.
const threeCalls = `window.seen = ""; (async () => {
	const lines = [];
	for (let i = 0; i < 3; i++) {
		lines.push(await fetch("%s/" + i, {method: "PUT"}).then(
			r => [r.status, r.headers.has("Retry-After"), r.headers.get("RateLimit-Remaining"), r.headers.get("X-Own")].join(),
			() => "unreadable"));
	}
	window.seen = lines.join(" ");
})(); ""`

func TestCORSInChromium(t *testing.T) {
	site := fiber.New(fiber.Config{DisableStartupMessage: true})
	site.Use(ok)
	origin, ctx := listen(t, site), browser(t)
	testserver.Must(t, chromedp.Do(ctx, chromedp.Navigate(origin)))

	for want, corsFirst := range map[string]bool{"200,false,,1 200,false,,1 429,true,0,1": true, "200,false,,1 200,false,,1 unreadable": false} {
		first, second := limiter.New(limiter.Config{Max: 2}), cors.New(cors.Config{AllowOrigins: origin, ExposeHeaders: "X-Own"})
		if corsFirst {
			first, second = second, first
		}
		api := fiber.New(fiber.Config{DisableStartupMessage: true})
		api.Use(func(c *fiber.Ctx) error { c.Set("X-Own", "1"); return c.Next() }, first, second, ok)
		got, err := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf(threeCalls, listen(t, api))))
		testserver.Eventually(t, patient, "the script", func() bool {
			testserver.Must(t, err)
			got, err = chromedp.Run(ctx, chromedp.Evaluate[string]("window.seen"))
			return got != ""
		})
		if got != want {
			t.Errorf("the script saw %q, want %q", got, want)
		}
	}
}
