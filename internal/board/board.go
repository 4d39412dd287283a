// Package board is the dashboard, for either Fiber.
package board

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

// Board is a core.Observer with a page. Its memory does not grow with
// traffic: it keeps five minutes of totals for at most 512 limiters, 64 of the
// most refused clients and the 50 latest refusals.
type Board struct {
	started time.Time

	byName atomic.Pointer[map[string]*limiterStats] // copied on write

	mu      sync.Mutex
	clients []client
	latest  []refusal // a ring
	next    int
}

// ErrNoAuthorization is the front ends' error for a nil function.
var ErrNoAuthorization = errors.New("dashboard: authorize is nil: give a function that says who may see the page")

// New returns an empty Board.
func New() *Board {
	d := &Board{started: time.Now()}
	d.byName.Store(&map[string]*limiterStats{})
	return d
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

// Under reports whether path is mount or below it. In Fiber v2, app.Use("/limits")
// also catches "/limits-of-liability".
func Under(mount, path string) bool {
	mount = strings.TrimRight(mount, "/")
	return len(path) <= len(mount) || path[len(mount)] == '/'
}

// Serve answers a request for the page or its data, or returns the status of an error.
func Serve(d *Board, ctx *fasthttp.RequestCtx, authorized bool) (status int) {
	h := &ctx.Response.Header
	h.Set(fasthttp.HeaderCacheControl, "no-store")
	if !authorized {
		return fasthttp.StatusForbidden
	}
	if !ctx.IsGet() && !ctx.IsHead() {
		return fasthttp.StatusMethodNotAllowed
	}
	h.Set(fasthttp.HeaderContentSecurityPolicy, policy)
	h.Set(fasthttp.HeaderXContentTypeOptions, "nosniff")
	if ctx.QueryArgs().Has("data") {
		h.SetContentType("application/json")
		_ = json.NewEncoder(ctx).Encode(d.snapshot()) // plain data, into memory
	} else {
		h.SetContentType("text/html; charset=utf-8")
		ctx.SetBodyString(page)
	}
	return fasthttp.StatusOK
}
