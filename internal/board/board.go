// Package dashboard is a live page of what this process's limiters do.
package dashboard

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofiber/fiber/v2"
)

// Dashboard is a limiter.Observer with a page. Its memory does not grow with
// traffic: it keeps five minutes of totals for at most 512 limiters, 64 of the
// most refused clients and the 50 latest refusals.
type Dashboard struct {
	authorize func(*fiber.Ctx) bool
	started   time.Time

	byName atomic.Pointer[map[string]*limiterStats] // copied on write

	mu      sync.Mutex
	clients []client
	latest  []refusal // a ring
	next    int
}

// New returns a Dashboard that answers only requests for which authorize
// returns true. The page shows clients' addresses, so authorize is required.
func New(authorize func(*fiber.Ctx) bool) (*Dashboard, error) {
	if authorize == nil {
		return nil, errors.New("dashboard: authorize is nil: give a function that says who may see the page")
	}
	d := &Dashboard{authorize: authorize, started: time.Now()}
	d.byName.Store(&map[string]*limiterStats{})
	return d, nil
}

var (
	//go:embed page.html
	html string
	//go:embed page.css
	css string
	//go:embed page.js
	script string

	page   = strings.NewReplacer("/*style*/", css, "/*script*/", script).Replace(html)
	policy = "default-src 'none'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
		"require-trusted-types-for 'script'; style-src " + source(css) + "; script-src " + source(script)
)

func source(inline string) string {
	sum := sha256.Sum256([]byte(inline))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Handler serves the page, with app.Get or app.Use on any path. The page gets
// its figures from the same path with "?data", so it needs no other route and
// works behind a proxy that rewrites the prefix.
func (d *Dashboard) Handler() fiber.Handler {
	return func(c *fiber.Ctx) error {
		// app.Use("/limits") also catches "/limits-of-liability", which is not ours.
		if mount, path := strings.TrimRight(c.Route().Path, "/"), c.Path(); len(c.Route().Params) == 0 && len(path) > len(mount) && path[len(mount)] != '/' {
			return c.Next()
		}
		c.Set(fiber.HeaderCacheControl, "no-store")
		if !d.authorize(c) {
			return fiber.ErrForbidden
		}
		if c.Method() != fiber.MethodGet && c.Method() != fiber.MethodHead {
			return fiber.ErrMethodNotAllowed
		}
		c.Set(fiber.HeaderContentSecurityPolicy, policy)
		c.Set(fiber.HeaderXContentTypeOptions, "nosniff")
		if c.Request().URI().QueryArgs().Has("data") {
			return c.JSON(d.snapshot())
		}
		c.Set(fiber.HeaderContentType, fiber.MIMETextHTMLCharsetUTF8)
		return c.SendString(page)
	}
}
