package behaviour

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/gofiber/fiber/v2/middleware/cache"
	"github.com/gofiber/fiber/v2/middleware/compress"
	"github.com/gofiber/fiber/v2/middleware/cors"
	"github.com/gofiber/fiber/v2/middleware/csrf"
	"github.com/gofiber/fiber/v2/middleware/earlydata"
	"github.com/gofiber/fiber/v2/middleware/encryptcookie"
	"github.com/gofiber/fiber/v2/middleware/envvar"
	"github.com/gofiber/fiber/v2/middleware/etag"
	"github.com/gofiber/fiber/v2/middleware/expvar"
	"github.com/gofiber/fiber/v2/middleware/favicon"
	"github.com/gofiber/fiber/v2/middleware/helmet"
	"github.com/gofiber/fiber/v2/middleware/idempotency"
	"github.com/gofiber/fiber/v2/middleware/keyauth"
	theirs "github.com/gofiber/fiber/v2/middleware/limiter"
	"github.com/gofiber/fiber/v2/middleware/pprof"
	"github.com/gofiber/fiber/v2/middleware/recover"
	"github.com/gofiber/fiber/v2/middleware/redirect"
	"github.com/gofiber/fiber/v2/middleware/requestid"
	"github.com/gofiber/fiber/v2/middleware/rewrite"
	"github.com/gofiber/fiber/v2/middleware/skip"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// neighbour is one of Fiber's middleware, and a request that gives it work.
type neighbour struct {
	handler fiber.Handler
	// answers is a path that it answers by itself. It is mounted there if it would answer every path.
	answers      string
	answersAll   bool
	method, auth string
}

// neighbours returns each middleware by the name of its package.
func neighbours(t *testing.T) map[string]neighbour {
	all := map[string]neighbour{
		"adaptor":       {handler: adaptor.HTTPMiddleware(func(h http.Handler) http.Handler { return h })},
		"cache":         {handler: cache.New()},
		"compress":      {handler: compress.New()},
		"cors":          {handler: cors.New()},
		"csrf":          {handler: csrf.New()},
		"earlydata":     {handler: earlydata.New()},
		"encryptcookie": {handler: encryptcookie.New(encryptcookie.Config{Key: strings.Repeat("A", 32)})},
		"envvar":        {handler: envvar.New(envvar.Config{ExportVars: map[string]string{"LANG": ""}}), answers: "/env", answersAll: true},
		"etag":          {handler: etag.New()},
		"expvar":        {handler: expvar.New(), answers: "/debug/vars"},
		"favicon":       {handler: favicon.New(), answers: "/favicon.ico"},
		"helmet":        {handler: helmet.New()},
		"idempotency":   {handler: idempotency.New(), method: "POST"},
		"keyauth":       {handler: keyauth.New(keyauth.Config{Validator: func(*fiber.Ctx, string) (bool, error) { return true, nil }}), auth: "Bearer k"},
		"limiter":       {handler: theirs.New(theirs.Config{Max: 1000})},
		"logger":        {handler: quietLogger()},
		"pprof":         {handler: pprof.New(), answers: "/debug/pprof/cmdline"},
		"proxy":         {handler: proxyTo(start(t, answering(ok))), answers: "/proxied", answersAll: true},
		"recover":       {handler: recover.New()},
		"redirect":      {handler: redirect.New(redirect.Config{Rules: map[string]string{"/old": "/new"}}), answers: "/old"},
		"requestid":     {handler: requestid.New()},
		"rewrite":       {handler: rewrite.New(rewrite.Config{Rules: map[string]string{"/work/*": "/rewritten/$1"}})},
		"skip":          {handler: skip.New(func(*fiber.Ctx) error { return fiber.ErrTeapot }, always)},
		"timeout":       {handler: withTimeout(next)},
	}
	maps.Copy(all, ownNeighbours())
	return all
}

func answering(handlers ...fiber.Handler) *fiber.App {
	app := fiber.New()
	for _, handler := range handlers {
		app.Use(handler)
	}
	return app
}

func proxyTo(url string) fiber.Handler { return func(c *fiber.Ctx) error { return forward(c, url) } }

// ask returns "ok" or the status, and how many RateLimit-Limit headers came with it.
func (n neighbour) ask(t *testing.T, url string, id int) string {
	req, err := http.NewRequest(cmp.Or(n.method, "GET"), url, nil)
	testserver.Must(t, err)
	req.Header.Set("Origin", origin)
	req.Header.Set("Authorization", n.auth)
	req.Header.Set("X-Idempotency-Key", fmt.Sprintf("%036d", id))
	resp, err := http.DefaultTransport.RoundTrip(req)
	testserver.Must(t, err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	testserver.Must(t, err)
	status := fmt.Sprint(resp.StatusCode)
	if resp.StatusCode < 400 {
		status = "ok"
	}
	return fmt.Sprint(status, "/", len(resp.Header.Values("RateLimit-Limit")))
}

func TestBesideEveryMiddleware(t *testing.T) {
	captureLog(t)
	body := strings.Repeat("x", 20_000)
	answers := map[string]fiber.Handler{
		"bytes":  func(c *fiber.Ctx) error { return c.Status(200).SendString(body) }, // v2's filesystem has set 404
		"stream": func(c *fiber.Ctx) error { return c.Status(200).SendStream(strings.NewReader(body)) },
	}
	for kind, answer := range answers {
		for _, order := range []string{"before", "after"} {
			for name, n := range neighbours(t) {
				t.Run(fmt.Sprint(kind, " ", order, " ", name), func(t *testing.T) { checkBeside(t, n, order == "before", answer) })
			}
		}
	}
}

func checkBeside(t *testing.T, n neighbour, limiterFirst bool, answer fiber.Handler) {
	l := mustLimiter(t, limiter.Config{Name: "n", SkipFailedRequests: true, Limits: limits{{Max: 3, Window: time.Hour}, {Max: 1, InFlight: true}}})
	app, prefix := fiber.New(), "/"
	if n.answersAll {
		prefix = n.answers
	}
	if limiterFirst {
		app.Use(l.Handler()).Use(prefix, n.handler).Use(answer)
	} else {
		app.Use(prefix, n.handler).Use(l.Handler()).Use(answer)
	}
	url := start(t, app)
	if !limiterFirst && n.answers != "" {
		equal(t, n.ask(t, url+n.answers, 0), "ok/0")
	}
	for i, want := range []string{"ok/1, left 2 1", "ok/1, left 1 1", "ok/1, left 0 1", "429/1, left 0 1", "429/1, left 0 1"} {
		target, id := fmt.Sprint("/work/", i), i // what is in front must not replay an answer
		if limiterFirst {
			target, id = cmp.Or(n.answers, "/work/0"), 0
		}
		if got := n.ask(t, url+target, id) + ", left " + standing(t, l, loopback); got != want {
			t.Errorf("request %d: got %q, want %q (status/headers, left requests and slots)", i+1, got, want)
		}
	}
}

func TestEveryMiddlewareIsTried(t *testing.T) {
	out, err := exec.Command("go", "list", "-e", "github.com/gofiber/fiber/v2/middleware/...").Output()
	testserver.Must(t, err)
	var shipped []string
	for pkg := range strings.FieldsSeq(string(out)) {
		if parent, name := path.Split(pkg); path.Base(parent) == "middleware" {
			shipped = append(shipped, name)
		}
	}
	if tried := slices.Sorted(maps.Keys(neighbours(t))); !slices.Equal(tried, shipped) {
		t.Errorf("the table has\n%v\nwant all that Fiber ships:\n%v", tried, shipped)
	}
}
