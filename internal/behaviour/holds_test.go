package behaviour

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/recover"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

var loopback = limiter.IPKey(netip.MustParseAddr("127.0.0.1"))

func TestReserveAndSettle(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "tokens", Storage: store, Limits: limits{{Max: 1000, Window: time.Hour}, {Max: 1, Window: time.Hour, Burst: 1000}}})
		reserve := func(cost int) limiter.Hold {
			hold, err := l.Reserve(t.Context(), clientKey, cost)
			testserver.Must(t, err)
			return hold
		}
		first, refused := reserve(800), reserve(300)
		if !first.Allowed || first.Remaining != 200 || refused.Allowed {
			t.Errorf("got %+v and %+v, want the first to leave 200 and the second refused", first.Result, refused.Result)
		}
		wantError(t, "Settle at a negative cost", first.Settle(t.Context(), -1))
		for _, hold := range []limiter.Hold{first, first, refused, {}} {
			testserver.Must(t, hold.Settle(t.Context(), 100))
		}
		second := reserve(300)
		testserver.Must(t, first.Settle(t.Context(), 0)) // its memory now serves another
		equal(t, standing(t, l, clientKey), "600 600")

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		testserver.Must(t, second.Settle(ended, 30_000))
		testserver.Eventually(t, patient, "the charge", func() bool { return standing(t, l, clientKey) == "0 0" })
		equal(t, reserve(1).RetryAfter.Round(time.Hour), 29_101*time.Hour)
	})
}

func TestSettleAfterTheWindowHasEnded(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "tokens", Max: 1000, Storage: store})
		more, _ := l.Reserve(t.Context(), clientKey, 10)
		less, _ := l.Reserve(t.Context(), clientKey, 500)
		time.Sleep(90 * time.Second)
		testserver.Must(t, errors.Join(more.Settle(t.Context(), 30_000), less.Settle(t.Context(), 0)))
		equal(t, standing(t, l, clientKey), "0")
		time.Sleep(time.Minute)
		equal(t, standing(t, l, clientKey), "1000")
	})
}

func TestHoldInAHandlerAndAfterAStream(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "tokens", Max: 1000, Window: "1h", Storage: store, Cost: func(*fiber.Ctx) int { return 100 }})
		var streams sync.WaitGroup
		app := fiber.New()
		app.Get("/free", func(c *fiber.Ctx) error { return l.Hold(c).Settle(t.Context(), 999) })
		app.Get("/now", l.Handler(), func(c *fiber.Ctx) error { return l.Hold(c).Settle(t.Context(), 7) })
		app.Get("/stream", l.Handler(), func(c *fiber.Ctx) error {
			hold := l.Hold(c)
			requestCtx(c).SetBodyStreamWriter(func(w *bufio.Writer) {
				defer streams.Done()
				_, _ = w.WriteString("answer")
				_ = hold.Settle(context.Background(), 3)
			})
			return nil
		})
		url := start(t, app)
		fetch(t, url+"/free")
		equal(t, header(fetch(t, url+"/now"), "RateLimit-Remaining"), "993")
		for range 50 {
			streams.Add(1)
			equal(t, string(fetch(t, url+"/stream").Body()), "answer")
		}
		streams.Wait()
		equal(t, standing(t, l, loopback), "843")
	})
}

func TestSlotsLastAsLongAsTheirRequests(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		s := behind(limiter.New(limiter.Config{Storage: store, Limits: limits{{Max: 3, InFlight: true}}, Cost: func(*fiber.Ctx) int { return 9 }}),
			func(c *fiber.Ctx) error { time.Sleep(time.Duration(queryInt(c, "m")) * time.Minute); return nil })
		admitted := make(chan int)
		go func() { admitted <- race(17, at("GET /?m=60"), s) }()
		for range 59 {
			time.Sleep(time.Minute)
			equal(t, limitHeaders(s.send(get())), "Limit: 3 | Remaining: 0 | Reset: 1 | Retry-After: 1")
		}
		equal(t, <-admitted, 3)
		equal(t, remaining(s, get()), "2")
	})
}

func TestSlotsOfADeadInstanceLapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		cfg := limiter.Config{Name: "exports", Storage: store, Limits: limits{{Max: 1, InFlight: true}}}
		_, err := mustLimiter(t, cfg).TakeKey(t.Context(), clientKey)
		if !strings.Contains(fmt.Sprint(err), "needs Reserve") {
			t.Errorf("got %v, want an error that says a slot needs Reserve", err)
		}
		_, _ = mustLimiter(t, cfg).Reserve(t.Context(), clientKey, 1)
		synctest.Wait()
		heapInUse() // nothing of that instance is left
		s := limited(cfg)
		s.expect(t, "429", get())
		time.Sleep(2 * time.Minute)
		s.expect(t, "200", get())
	})
}

func TestNoSlotLeaks(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "exports", Storage: store, Limits: limits{{Max: 1, InFlight: true}}})
		app := fiber.New()
		app.Use(recover.New(), l.Handler())
		app.Get("/panic", func(*fiber.Ctx) error { panic("handler") })
		app.Get("/large", func(c *fiber.Ctx) error { return c.SendStream(bytes.NewReader(make([]byte, 64<<20)), 64<<20) })
		app.Get("/stream", func(c *fiber.Ctx) error {
			requestCtx(c).SetBodyStreamWriter(func(w *bufio.Writer) {
				for _, _ = w.WriteString("."); w.Flush() == nil; _, _ = w.WriteString(".") {
					time.Sleep(time.Millisecond)
				}
			})
			return nil
		})
		url := start(t, app)
		for range 20 { // each on a connection of its own, at once after the last
			resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(url + "/panic")
			testserver.Must(t, err)
			_ = resp.Body.Close()
			equal(t, resp.StatusCode, 500)
		}
		for _, path := range []string{"/stream", "/large"} {
			conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
			testserver.Must(t, err)
			_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: test\r\n\r\n", path)
			_, err = io.ReadFull(conn, make([]byte, 300))
			testserver.Must(t, err)
			equal(t, fetch(t, url+"/panic").StatusCode(), 429)
			_ = conn.Close()
			testserver.Eventually(t, patient, "the slot of a client that has gone", func() bool { return standing(t, l, loopback) == "1" })
		}
	})
}
