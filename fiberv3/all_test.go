package limiter_test

import (
	"bufio"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/session"
	"github.com/gofiber/fiber/v3/middleware/sse"

	limiter "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/internal/testserver"
)

// allOf returns All of one limiter for each Config, and a function that lists what the loopback address has used of them.
func allOf(t *testing.T, configs ...limiter.Config) (all fiber.Handler, used func() string) {
	var limiters []*limiter.Limiter
	for i, cfg := range configs {
		cfg.Name = fmt.Sprint("limiter", i)
		l, err := limiter.NewLimiter(cfg)
		testserver.Must(t, err)
		limiters = append(limiters, l)
	}
	return limiter.All(limiters...), func() string {
		var counts []int
		for _, l := range limiters {
			res, err := l.PeekKey(t.Context(), limiter.IPKey(netip.MustParseAddr("127.0.0.1")))
			testserver.Must(t, err)
			counts = append(counts, res.Used)
		}
		return fmt.Sprint(counts)
	}
}

// slotsAndAQuota has a limiter that follows the handler on each side of the one that refuses.
var slotsAndAQuota = []limiter.Config{
	{Limits: []limiter.Limit{{Max: 2, InFlight: true}}}, {Limits: oneSlot}, {Max: 9, Window: "1h", SkipFailedRequests: true},
}

func awaitUsed(t *testing.T, used func() string, want string) {
	t.Helper()
	testserver.Eventually(t, 10*time.Second, "the limiters to have used "+want, func() bool { return used() == want })
}

func TestSSEUnderAll(t *testing.T) {
	all, used := allOf(t, slotsAndAQuota...)
	url := start(t, appOf(all, sse.New(sse.Config{HeartbeatInterval: 5 * time.Millisecond, Handler: func(_ fiber.Ctx, s *sse.Stream) error {
		<-s.Done()
		return nil
	}})))
	first := open(t, url)
	_, err := bufio.NewReader(first.Body).ReadByte()
	testserver.Must(t, err)
	if got, want := fmt.Sprintf("%s %d %s", first.Header.Get("RateLimit-Limit"), open(t, url).StatusCode, used()), "1 429 [1 1 1]"; got != want {
		t.Errorf("the first stream's limit, the second's status, and the counts: got %s, want %s", got, want)
	}
	_ = first.Body.Close()
	awaitUsed(t, used, "[0 0 1]")
}

func TestATimeoutBesideAll(t *testing.T) {
	for name, test := range map[string]struct {
		timeoutFirst bool
		meanwhile    string
		warnings     int
	}{"timeout first": {true, "[1 1 1]", 0}, "All first": {false, "[0 0 0]", 2}} {
		t.Run(name, func(t *testing.T) {
			logs, finish := captureLog(t), make(chan struct{})
			first, used := allOf(t, slotsAndAQuota...)
			second := soon()
			if test.timeoutFirst {
				first, second = second, first
			}
			url := start(t, appOf(first, second, func(c fiber.Ctx) error {
				<-finish
				_, _ = limiter.ResultOf(c) // for the race detector
				return nil
			}))
			if got := open(t, url).StatusCode; got != 503 {
				t.Errorf("got %d, want the timeout's 503", got)
			}
			awaitUsed(t, used, test.meanwhile)
			close(finish)
			awaitUsed(t, used, "[0 0 0]")
			if got := strings.Count(logs.String(), "Mount the timeout first"); got != test.warnings {
				t.Errorf("got %d warnings, want %d:\n%s", got, test.warnings, logs)
			}
		})
	}
}

func TestNoRefusalOfAllHandsOutASession(t *testing.T) {
	all, _ := allOf(t, limiter.Config{Max: 1}, limiter.Config{Key: limiter.ByStoredSession()})
	app := appOf(session.New(), func(c fiber.Ctx) error { session.FromContext(c).Set("theme", "dark"); return c.Next() }, all)
	expect(t, app, "200", "/")
	resp := sendFrom(app, "192.0.2.1", "/")
	cookie, _, _ := strings.Cut(string(resp.Header.PeekCookie("session_id")), ";")
	if resp.StatusCode() != 429 || strings.TrimPrefix(cookie, "session_id=") != "" {
		t.Errorf("got %d and the cookie %q, want 429 and no session", resp.StatusCode(), cookie)
	}
}
