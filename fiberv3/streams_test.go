package limiter_test

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/log"
	"github.com/gofiber/fiber/v3/middleware/idempotency"
	"github.com/gofiber/fiber/v3/middleware/sse"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"golang.org/x/net/websocket"

	limiter "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/internal/testserver"
)

var oneSlot = []limiter.Limit{{Max: 1, InFlight: true}}

// start serves app on a real socket, and returns its URL.
func start(t *testing.T, app *fiber.App) string {
	ln := testserver.Listen(t)
	go func() { _ = app.Listener(ln, fiber.ListenConfig{DisableStartupMessage: true}) }()
	return "http://" + ln.Addr().String()
}

func open(t *testing.T, url string) *http.Response {
	t.Helper()
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

func slotLimiter(t *testing.T) *limiter.Limiter {
	l, err := limiter.NewLimiter(limiter.Config{Name: "one", Limits: oneSlot})
	testserver.Must(t, err)
	return l
}

func awaitFreeSlot(t *testing.T, l *limiter.Limiter) {
	t.Helper()
	testserver.Eventually(t, 10*time.Second, "the slot to be free", func() bool {
		res, err := l.PeekKey(t.Context(), limiter.IPKey(netip.MustParseAddr("127.0.0.1")))
		return err == nil && res.Remaining == 1
	})
}

func TestSSEIsCountedLikeAnyAnswer(t *testing.T) {
	for want, cfg := range map[string]limiter.Config{
		"200/1 200/0 429/0":  {Max: 2, SkipFailedRequests: true},
		"200/2 200/2 200/2":  {Max: 2, SkipSuccessfulRequests: true},
		"200/0 429/0 429/0":  {Max: 1},
		"200/0 200/0 200/0 ": {Limits: oneSlot},
	} {
		url := start(t, appOf(limiter.New(cfg), sse.New(sse.Config{Handler: func(_ fiber.Ctx, s *sse.Stream) error { return s.Comment("hello") }})))
		var got []string
		for range 3 {
			resp := open(t, url)
			_, err := io.Copy(io.Discard, resp.Body)
			testserver.Must(t, err)
			got = append(got, resp.Status[:3]+"/"+resp.Header.Get("RateLimit-Remaining"))
		}
		if strings.Join(got, " ") != strings.TrimSpace(want) {
			t.Errorf("status/remaining: got %v, want %s", got, want)
		}
	}
}

// The stream is quiet, so only its heartbeat can show that the client has left.
func TestSSEHoldsItsSlot(t *testing.T) {
	l := slotLimiter(t)
	url := start(t, appOf(l.Handler(), sse.New(sse.Config{HeartbeatInterval: 5 * time.Millisecond, Handler: func(_ fiber.Ctx, s *sse.Stream) error {
		<-s.Done()
		return nil
	}})))
	first := open(t, url)
	_, err := bufio.NewReader(first.Body).ReadByte()
	testserver.Must(t, err)
	if got := open(t, url).StatusCode; got != 429 {
		t.Errorf("a second stream got %d, want 429", got)
	}
	_ = first.Body.Close()
	awaitFreeSlot(t, l)
}

func captureLog(t *testing.T) *bytes.Buffer {
	logs := new(bytes.Buffer)
	log.SetOutput(logs)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return logs
}

func soon() fiber.Handler {
	return timeout.New(fiber.Ctx.Next, timeout.Config{Timeout: 5 * time.Millisecond})
}

func TestTimeoutBeforeTheLimiterLeaksNoSlot(t *testing.T) {
	body := strings.Repeat("x", 20_000)
	for name, answer := range map[string]fiber.Handler{
		"bytes":  func(c fiber.Ctx) error { return c.SendString(body) },
		"stream": func(c fiber.Ctx) error { return c.SendStream(strings.NewReader(body)) },
	} {
		t.Run(name, func(t *testing.T) {
			l, answered := slotLimiter(t), make(chan struct{})
			slowAfterwards := func(c fiber.Ctx) error {
				defer func() { <-answered }()
				return c.Next()
			}
			if got := open(t, start(t, appOf(soon(), slowAfterwards, l.Handler(), answer))).StatusCode; got != 503 {
				t.Errorf("got %d, want the timeout's 503", got)
			}
			close(answered)
			awaitFreeSlot(t, l)
		})
	}
}

func TestAHandlerThatOutlivesItsTimeout(t *testing.T) {
	for name, test := range map[string]struct {
		timeoutFirst      bool
		running, warnings int
	}{"timeout first": {true, 1, 0}, "limiter first": {false, 3, 1}} {
		t.Run(name, func(t *testing.T) {
			logs, l := captureLog(t), slotLimiter(t)
			first, second := l.Handler(), soon()
			if test.timeoutFirst {
				first, second = second, first
			}
			var running atomic.Int32
			finish := make(chan struct{})
			url := start(t, appOf(first, second, func(fiber.Ctx) error {
				running.Add(1)
				<-finish
				return nil
			}))
			for range 3 {
				open(t, url)
			}
			testserver.Eventually(t, 10*time.Second, "the admitted handlers", func() bool { return int(running.Load()) == test.running })
			close(finish)
			awaitFreeSlot(t, l)
			if got := strings.Count(logs.String(), "Mount the timeout first"); got != test.warnings {
				t.Errorf("got %d warnings, want %d:\n%s", got, test.warnings, logs)
			}
		})
	}
}

// The timeout's goroutine has a call stack of its own, which does not show idempotency.
func TestIdempotencyBeforeATimeoutStoresNoRefusal(t *testing.T) {
	inner := idempotency.New()
	for name, front := range map[string]fiber.Handler{"plain": idempotency.New(), "wrapped": func(c fiber.Ctx) error { return inner(c) }} {
		app := fiber.New()
		app.Use(front, timeout.New(fiber.Ctx.Next, timeout.Config{Timeout: time.Minute}))
		app.Post("/", limiter.New(limiter.Config{MaxFunc: func(c fiber.Ctx) int { return fiber.Query(c, "max", -1) }}), ok)
		for _, step := range []struct {
			target string
			want   int
		}{{"/", 429}, {"/?max=1", 200}} {
			req := httptest.NewRequest("POST", step.target, nil)
			req.Header.Set("X-Idempotency-Key", "00000000-0000-0000-0000-000000000001")
			resp, err := app.Test(req)
			testserver.Must(t, err)
			if resp.StatusCode != step.want {
				t.Errorf("%s, %s: got %d, want %d", name, step.target, resp.StatusCode, step.want)
			}
		}
	}
}

// acceptWebSocket answers the handshake of RFC 6455, and then reads until the client leaves.
// Fiber's own WebSocket module would raise the oldest fasthttp that this module allows.
func acceptWebSocket(c fiber.Ctx) error {
	sum := sha1.Sum([]byte(c.Get(fiber.HeaderSecWebSocketKey) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	c.Set(fiber.HeaderSecWebSocketAccept, base64.StdEncoding.EncodeToString(sum[:]))
	c.Set(fiber.HeaderUpgrade, "websocket")
	c.Set(fiber.HeaderConnection, "Upgrade")
	c.RequestCtx().Hijack(func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	return c.SendStatus(fiber.StatusSwitchingProtocols)
}

func TestWebSocketsInFlight(t *testing.T) {
	l := slotLimiter(t)
	origin := start(t, appOf(l.Handler(), acceptWebSocket))
	for range 2 {
		var sockets []*websocket.Conn
		for range 10 {
			if conn, err := websocket.Dial(strings.Replace(origin, "http", "ws", 1)+"/", "", origin); err == nil {
				sockets = append(sockets, conn)
			}
		}
		if len(sockets) != 1 {
			t.Fatalf("%d sockets are open, want 1", len(sockets))
		}
		testserver.Must(t, sockets[0].Close())
		awaitFreeSlot(t, l)
	}
}

// The race detector watches the refund, which runs beside the handler.
func TestAHandlerCanUseItsHoldAfterATimeout(t *testing.T) {
	captureLog(t)
	l, err := limiter.NewLimiter(limiter.Config{Name: "n", Max: 100, SkipFailedRequests: true})
	testserver.Must(t, err)
	done := make(chan bool)
	url := start(t, appOf(l.Handler(), soon(), func(c fiber.Ctx) error {
		<-c.Context().Done()
		_, counted := limiter.ResultOf(c)
		done <- counted && l.Hold(c).Allowed
		return nil
	}))
	for range 5 {
		if status := open(t, url).StatusCode; !<-done || status != 503 {
			t.Errorf("got %d, want 503 and a handler that still has its result", status)
		}
	}
}
