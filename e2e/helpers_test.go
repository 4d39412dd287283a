package e2e

import (
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// patient is a wait that a busy test machine does not reach.
const patient = 20 * time.Second

func ok(c *fiber.Ctx) error { return c.SendString("ok") }

func listen(t *testing.T, app *fiber.App) (url string) {
	ln := testserver.Listen(t)
	go func() { _ = app.Listener(ln) }()
	t.Cleanup(func() { _ = app.ShutdownWithTimeout(time.Second) })
	return "http://" + ln.Addr().String()
}

// instance serves a limit by path, and says in the body whether the store counted.
func instance(t *testing.T, cfg limiter.Config) (url string) {
	answer := func(c *fiber.Ctx) error {
		res, _ := limiter.ResultOf(c)
		return c.SendString(map[bool]string{true: "local", false: "shared"}[res.Degraded])
	}
	cfg.Name, cfg.Window, cfg.KeyGenerator, cfg.LimitReached = "api", "1h", func(c *fiber.Ctx) string { return c.Path() }, answer
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Use(limiter.New(cfg), answer)
	return listen(t, app)
}

type reply struct {
	status int
	body   string
	header http.Header
}

var keepAlive = &http.Client{Timeout: patient, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// dialFrom makes a fresh connection for each request, from a loopback address.
func dialFrom(ip string) *http.Client {
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(ip)}}
	return &http.Client{Timeout: patient, Transport: &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}}
}

func fetch(t *testing.T, client *http.Client, url string, headers ...string) reply {
	req, _ := http.NewRequest("GET", url, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Add(name, value)
	}
	resp, err := client.Do(req)
	if err != nil {
		t.Error(err)
		return reply{}
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, string(body), resp.Header}
}

// flood sends n requests, 20 at a time, and counts the replies by status and by body.
func flood(t *testing.T, client *http.Client, n int, urls ...string) (statuses map[int]int, bodies map[string]int) {
	statuses, bodies = map[int]int{}, map[string]int{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for worker := range 20 {
		wg.Go(func() {
			for i := worker; i < n; i += 20 {
				r := fetch(t, client, urls[i%len(urls)])
				mu.Lock()
				statuses[r.status]++
				bodies[r.body]++
				mu.Unlock()
			}
		})
	}
	wg.Wait()
	return statuses, bodies
}

func wantAdmitted(t *testing.T, client *http.Client, n, want int, urls ...string) (bodies map[string]int) {
	t.Helper()
	statuses, bodies := flood(t, client, n, urls...)
	if statuses[200] != want || statuses[429] != n-want {
		t.Errorf("%d requests to %v: got %v, want %d admitted and the rest refused", n, urls, statuses, want)
	}
	return bodies
}
