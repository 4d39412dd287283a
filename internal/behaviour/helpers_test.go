package behaviour

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/log"
	"github.com/gofiber/storage/memory/v2"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

const client = "192.0.2.1"

// The first header to be printed starts a goroutine of fasthttp's, which must not be in a synctest bubble.
func init() { _ = new(fasthttp.ResponseHeader).String() }

func ok(c *fiber.Ctx) error { return c.SendString("ok") }

func next(c *fiber.Ctx) error { return c.Next() }

func always(*fiber.Ctx) bool { return true }

// server hands requests to an app as fasthttp would, from any peer.
type server struct{ handler fasthttp.RequestHandler }

func serve(app *fiber.App) server { return server{app.Handler()} }

func limited(cfg limiter.Config, appConfig ...fiber.Config) server {
	return behind(limiter.New(cfg), ok, appConfig...)
}

func behind(limit, handler fiber.Handler, appConfig ...fiber.Config) server {
	app := fiber.New(appConfig...)
	app.Use(limit, handler)
	return serve(app)
}

// request is a peer ("unix" for a Unix socket), a request line and header lines.
type request []string

func get(headers ...string) request { return append(request{client, "GET /"}, headers...) }

func at(line string, headers ...string) request { return append(request{client, line}, headers...) }

func from(peer string, headers ...string) request { return append(request{peer, "GET /"}, headers...) }

func (r request) parse() (*fasthttp.RequestCtx, error) {
	var peer net.Addr = &net.UnixAddr{}
	if r[0] != "unix" {
		peer = net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(r[0]), 4000))
	}
	ctx := new(fasthttp.RequestCtx)
	ctx.Init(new(fasthttp.Request), peer, nil)
	wire := strings.Join(append([]string{r[1] + " HTTP/1.1", "Host: example.test"}, r[2:]...), "\r\n") + "\r\n\r\n"
	return ctx, ctx.Request.Read(bufio.NewReaderSize(strings.NewReader(wire), len(wire)))
}

func (s server) send(r request) *fasthttp.Response {
	ctx, err := r.parse()
	if err != nil {
		panic(err)
	}
	s.handler(ctx)
	return &ctx.Response
}

// expect sends the requests in order, and wants statuses such as "200 429".
func (s server) expect(t *testing.T, want string, requests ...request) {
	t.Helper()
	var got []string
	for i := range strings.Fields(want) {
		got = append(got, fmt.Sprint(s.send(requests[min(i, len(requests)-1)]).StatusCode()))
	}
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("%.300q: got %v, want %s", requests, got, want)
	}
}

// race sends n requests at once, spread over servers, and counts the 200s.
func race(n int, r request, servers ...server) int {
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if servers[i%len(servers)].send(r).StatusCode() == fiber.StatusOK {
				admitted.Add(1)
			}
		})
	}
	wg.Wait()
	return int(admitted.Load())
}

// limitHeaders returns every rate-limit header, repeats too, on one line.
func limitHeaders(resp *fasthttp.Response) string {
	var lines []string
	for line := range strings.Lines(resp.Header.String()) {
		if strings.Contains(line, "Ratelimit") || strings.HasPrefix(line, "Retry-After") {
			lines = append(lines, strings.Replace(strings.TrimSpace(line), "Ratelimit-", "", 1))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, " | ")
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// wantError wants any error, from the call that what describes.
func wantError(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil {
		t.Errorf("%s succeeded, want an error", what)
	}
}

func wantErrorIs(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

func mustLimiter(t *testing.T, cfg limiter.Config) *limiter.Limiter {
	t.Helper()
	l, err := limiter.NewLimiter(cfg)
	testserver.Must(t, err)
	return l
}

func memoryStore(t *testing.T) *memory.Storage {
	store := memory.New()
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// onEveryBackend runs test on the table, on a driver by each of its two paths, and on Redis.
func onEveryBackend(t *testing.T, test func(t *testing.T, store fiber.Storage)) {
	t.Run("Table", func(t *testing.T) { test(t, nil) })
	t.Run("Memory", func(t *testing.T) { test(t, memoryStore(t)) })
	t.Run("Driver", func(t *testing.T) { test(t, &faulty{}) })
	t.Run("Redis", func(t *testing.T) { test(t, testserver.Storage(t, testserver.StartRedis(t).Addr)) })
}

// onFakeClock runs test on the backends that keep no clock of their own.
func onFakeClock(t *testing.T, test func(t *testing.T, store fiber.Storage)) {
	t.Run("Table", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, nil) }) })
	t.Run("Driver", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, &faulty{}) }) })
}

type logLines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logLines) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logLines) count(phrase string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), phrase)
}

func captureLog(t *testing.T) *logLines {
	lines := new(logLines)
	log.SetOutput(lines)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return lines
}
