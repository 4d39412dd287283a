package behaviour

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// withOneSlot returns an app that admits one request at a time, and answers /ok.
func withOneSlot(t *testing.T, before ...fiber.Handler) (*fiber.App, *limiter.Limiter) {
	l := mustLimiter(t, limiter.Config{Name: "one", Limits: limits{{Max: 1, InFlight: true}}})
	app := fiber.New()
	for _, handler := range before {
		app.Use(handler)
	}
	app.Use(l.Handler()).Get("/ok", ok)
	return app, l
}

func awaitFreeSlot(t *testing.T, l *limiter.Limiter) {
	t.Helper()
	testserver.Eventually(t, patient, "the slot to be free", func() bool { return standing(t, l, loopback) == "1" })
}

// onBothServers runs test on fasthttp, and on net/http, which never closes a request's user values.
func onBothServers(t *testing.T, test func(t *testing.T, start func(*testing.T, *fiber.App) string)) {
	t.Run("fasthttp", func(t *testing.T) { test(t, start) })
	t.Run("adaptor", func(t *testing.T) {
		test(t, func(t *testing.T, app *fiber.App) string {
			server := httptest.NewServer(adaptor.FiberApp(app))
			t.Cleanup(server.Close)
			return server.URL
		})
	})
}

// download reads a whole answer on a connection of its own, and returns its status and length.
func download(url string) string {
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patient}).Get(url)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	n, err := io.Copy(io.Discard, resp.Body)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%d, %d bytes", resp.StatusCode, n)
}

// slowToClose holds the server up after it has sent an answer, so the client always wins the race.
type slowToClose struct{ until context.Context }

func (s slowToClose) Close() error {
	<-s.until.Done()
	return nil
}

func TestSlotIsFreeOnceTheClientHasItsAnswer(t *testing.T) {
	body, file := strings.Repeat("x", 20_000), filepath.Join(t.TempDir(), "answer")
	testserver.Must(t, os.WriteFile(file, []byte(body), 0o600))
	for name, answer := range map[string]fiber.Handler{
		"bytes":          func(c *fiber.Ctx) error { return c.SendString(body) },
		"sized stream":   func(c *fiber.Ctx) error { return c.SendStream(strings.NewReader(body), len(body)) },
		"chunked stream": func(c *fiber.Ctx) error { return c.SendStream(strings.NewReader(body), -1) },
		"file":           func(c *fiber.Ctx) error { return c.SendFile(file) },
	} {
		t.Run(name, func(t *testing.T) {
			onBothServers(t, func(t *testing.T, start func(*testing.T, *fiber.App) string) {
				app, _ := withOneSlot(t, func(c *fiber.Ctx) error {
					if ctx := requestCtx(c); ctx.ConnRequestNum() > 0 {
						ctx.SetUserValue("slow", slowToClose{t.Context()})
					}
					return c.Next()
				})
				app.Get("/", answer)
				url := start(t, app)
				for i := range 20 {
					if got := download(url); got != "200, 20000 bytes" {
						t.Fatalf("request %d: got %s, want 200, 20000 bytes", i, got)
					}
				}
			})
		})
	}
}

func TestSlotIsHeldWhileAStreamIsWritten(t *testing.T) {
	onBothServers(t, func(t *testing.T, start func(*testing.T, *fiber.App) string) {
		app, _ := withOneSlot(t)
		body, writer := io.Pipe()
		app.Get("/", func(c *fiber.Ctx) error { return c.SendStream(body) })
		url, answer := start(t, app), make(chan string)
		go func() { answer <- download(url) }()
		_, err := writer.Write([]byte("begun")) // returns once the server reads
		testserver.Must(t, err)
		equal(t, fetch(t, url+"/ok").StatusCode(), 429)
		testserver.Must(t, writer.Close())
		equal(t, <-answer, "200, 5 bytes")
		equal(t, fetch(t, url+"/ok").StatusCode(), 200)
	})
}

type closeLog struct {
	io.Reader
	calls []string
}

func (c *closeLog) Close() error {
	c.calls = append(c.calls, "Close")
	return nil
}

func (c *closeLog) CloseWithError(error) error {
	c.calls = append(c.calls, "CloseWithError")
	return nil
}

func TestAStreamIsSentAndClosedAsWithoutALimiter(t *testing.T) {
	for size, text := range map[int]string{-1: "answer", 0: "", 6: "answer"} {
		send := func(app *fiber.App) string {
			body := &closeLog{Reader: strings.NewReader(text)}
			app.Get("/", func(c *fiber.Ctx) error {
				c.Cookie(&fiber.Cookie{Name: "a", Value: "b"})
				c.Response().ImmediateHeaderFlush = true
				c.Status(201).Type("csv").Response().SetBodyStream(body, size)
				return nil
			})
			resp := serve(app).send(get())
			for _, name := range []string{"RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset"} {
				resp.Header.Del(name)
			}
			_, wire, _ := strings.Cut(resp.String(), " GMT") // after the date
			return fmt.Sprint(resp.StatusCode(), wire, resp.ImmediateHeaderFlush, body.calls)
		}
		app, _ := withOneSlot(t)
		equal(t, send(app), send(fiber.New()))
	}
}

func TestTimeoutErrorFreesTheSlotAndIsAFailure(t *testing.T) {
	l := mustLimiter(t, limiter.Config{Name: "n", SkipFailedRequests: true, Limits: limits{{Max: 1, InFlight: true}, {Max: 1, Window: time.Hour}}})
	app := fiber.New()
	app.Get("/", l.Handler(), func(c *fiber.Ctx) error {
		requestCtx(c).TimeoutError("late")
		if c.Query("stream") != "" {
			return c.SendStream(strings.NewReader("never sent"))
		}
		return c.Send(make([]byte, 20_000))
	})
	url := start(t, app)
	for _, query := range []string{"", "?stream=1", ""} {
		equal(t, download(url+query), "408, 4 bytes")
	}
}

// echoUpgrade switches protocols, and then echoes until the client leaves.
func echoUpgrade(c *fiber.Ctx) error {
	c.Status(fiber.StatusSwitchingProtocols)
	requestCtx(c).Hijack(func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	return nil
}

const upgradeRequest = "GET /upgrade HTTP/1.1\r\nHost: test\r\nUpgrade: echo\r\nConnection: %s\r\n\r\n"

// onEveryListener runs test with each kind of connection that fasthttp can be given.
// listen serves an app, and returns a function that connects to it.
func onEveryListener(t *testing.T, test func(t *testing.T, listen func(*fiber.App) (dial func() (net.Conn, *net.TCPConn)))) {
	for _, kind := range []string{"TCP", "TLS", "MaxConnsPerIP"} {
		t.Run(kind, func(t *testing.T) {
			test(t, func(app *fiber.App) func() (net.Conn, *net.TCPConn) {
				ln := testserver.Listen(t)
				secure := func(conn net.Conn) net.Conn { return conn }
				switch kind {
				case "TLS":
					lender := httptest.NewTLSServer(nil) // of a certificate
					lender.Close()
					clientConfig := lender.Client().Transport.(*http.Transport).TLSClientConfig
					clientConfig.ServerName = "127.0.0.1"
					ln = tls.NewListener(ln, lender.TLS)
					secure = func(conn net.Conn) net.Conn { return tls.Client(conn, clientConfig) }
				case "MaxConnsPerIP":
					app.Server().MaxConnsPerIP = 100
				}
				go listen(app, ln)
				return func() (net.Conn, *net.TCPConn) {
					conn, err := net.Dial("tcp", ln.Addr().String())
					testserver.Must(t, err)
					t.Cleanup(func() { _ = conn.Close() })
					return secure(conn), conn.(*net.TCPConn)
				}
			})
		})
	}
}

// upgrade asks for one on conn, and returns the status.
func upgrade(t *testing.T, conn net.Conn, connection string) int {
	t.Helper()
	_, err := fmt.Fprintf(conn, upgradeRequest, connection)
	testserver.Must(t, err)
	var h fasthttp.ResponseHeader
	testserver.Must(t, h.Read(bufio.NewReader(conn)))
	return h.StatusCode()
}

func TestSlotIsHeldWhileAnUpgradedConnectionIsOpen(t *testing.T) {
	onEveryListener(t, func(t *testing.T, listen func(*fiber.App) func() (net.Conn, *net.TCPConn)) {
		app, l := withOneSlot(t)
		app.Get("/upgrade", echoUpgrade)
		dial := listen(app)
		for range 2 {
			first, _ := dial()
			equal(t, upgrade(t, first, "Upgrade"), 101)
			for range 10 {
				conn, _ := dial()
				equal(t, upgrade(t, conn, "Upgrade"), 429)
			}
			testserver.Must(t, first.Close())
			awaitFreeSlot(t, l)
		}
	})
}

func TestAnUpgradeThatNeverHappensLeaksNoSlot(t *testing.T) {
	onEveryListener(t, func(t *testing.T, listen func(*fiber.App) func() (net.Conn, *net.TCPConn)) {
		app, l := withOneSlot(t)
		turn := make(chan struct{})
		app.Get("/upgrade", func(c *fiber.Ctx) error {
			if c.Get("Connection") != "close" {
				turn <- struct{}{}
				<-turn
			}
			return echoUpgrade(c)
		})
		dial := listen(app)

		conn, tcp := dial()
		_, err := fmt.Fprintf(conn, upgradeRequest, "Upgrade")
		testserver.Must(t, err)
		<-turn
		testserver.Must(t, errors.Join(tcp.SetLinger(0), tcp.Close())) // the server's next write fails
		turn <- struct{}{}
		awaitFreeSlot(t, l)

		conn, _ = dial()
		equal(t, upgrade(t, conn, "close"), 101) // and fasthttp then hangs up
		awaitFreeSlot(t, l)
	})
}

func TestAnUpgradeBehindTheAdaptorLeaksNoSlot(t *testing.T) {
	app, _ := withOneSlot(t)
	app.Get("/upgrade", echoUpgrade)
	for range 2 {
		answer := httptest.NewRecorder()
		adaptor.FiberApp(app)(answer, httptest.NewRequest("GET", "/upgrade", nil))
		equal(t, answer.Code, 101)
	}
}

// Fiber v3's WebSocket middleware sets KeepHijackedConns, and leaves the socket to the garbage collector.
func TestAnUpgradeEndsWithItsHandler(t *testing.T) {
	app, l := withOneSlot(t)
	app.Server().KeepHijackedConns = true
	app.Get("/upgrade", func(c *fiber.Ctx) error {
		requestCtx(c).Hijack(func(net.Conn) {})
		return c.SendStatus(fiber.StatusSwitchingProtocols)
	})
	conn, err := net.Dial("tcp", strings.TrimPrefix(start(t, app), "http://"))
	testserver.Must(t, err)
	defer conn.Close()
	equal(t, upgrade(t, conn, "Upgrade"), 101)
	awaitFreeSlot(t, l)
	testserver.Eventually(t, patient, "the limiter to let go of the socket", func() bool {
		runtime.GC()
		testserver.Must(t, conn.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
		_, err := conn.Read(make([]byte, 1))
		return errors.Is(err, io.EOF)
	})
}
