package behaviour

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/url"
	"runtime"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

// operator calls the dashboard at /limits as its page does.
type operator struct {
	t *testing.T
	server
}

func anyone(*fiber.Ctx) bool { return true }

func appWithDashboard(t *testing.T, config ...dashboard.Config) (*fiber.App, *dashboard.Dashboard) {
	cfg := append(config, dashboard.Config{})[0]
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	board, err := dashboard.New(anyone, cfg)
	testserver.Must(t, err)
	t.Cleanup(func() { runtime.KeepAlive(board) }) // it reports only while it is in use
	app := fiber.New()
	app.All("/limits", board.Handler())
	return app, board
}

// watching starts an instance whose limiters, stacked on every path, report to a dashboard.
func watching(t *testing.T, config dashboard.Config, limits ...limiter.Config) (o operator, limiters []*limiter.Limiter) {
	config.Manage = anyone
	app, board := appWithDashboard(t, config)
	for _, cfg := range limits {
		cfg.Observer = board
		l := mustLimiter(t, cfg)
		app.Use(l.Handler())
		limiters = append(limiters, l)
	}
	app.Use(ok)
	return operator{t, serve(app)}, limiters
}

type pageData struct {
	Scope, Unread, Unshared        string
	Admitted, Refused, Unavailable []int
	Instances                      []struct {
		Quiet, Differs bool
	}
	Limiters []struct {
		Name, CountsBy, Store        string
		Limits, Paths                []string
		Off, DryRun                  bool
		Admitted, Refused, Unlimited int
	}
	Stores []struct {
		Name, State string
		Heard       int64
	}
	Outages []struct{ Began, End int64 }
	Keys    []struct {
		Key, Outcome string
		Refusals     int
		Sources      []struct {
			Address  string
			Refusals int
		}
	}
	Latest      []refusalRow
	NotInLatest int
	AtLeast     bool
}

type refusalRow struct {
	Limiter, Limit, Outcome string
	Count, Recent           int
	Time, WaitTo            int64
}

func (d *pageData) headline() string {
	var admitted, refused, unavailable int
	for i := range d.Admitted {
		admitted += d.Admitted[i]
		refused += d.Refused[i]
		unavailable += d.Unavailable[i]
	}
	return fmt.Sprint(admitted, refused, unavailable)
}

func (o operator) read(r request, into any) {
	o.t.Helper()
	resp := o.send(r)
	if resp.StatusCode() != 200 {
		o.t.Fatalf("%q: %d %s", r, resp.StatusCode(), resp.Body())
	}
	testserver.Must(o.t, json.Unmarshal(resp.Body(), into))
}

func (o operator) data() *pageData {
	o.t.Helper()
	data := new(pageData)
	o.read(at("GET /limits?data"), data)
	return data
}

// keyRef is how the page names a key in an order.
type keyRef struct {
	ID, Key, Home string
	Stray         bool
}

type lookedUp struct {
	keyRef
	Limiter, Verdict string
	Uses             []struct {
		ID             uint32
		Limit, Figures string
		Grantable      bool
	}
}

// uses returns "2 per hour: 1 used, 1 left".
func (s lookedUp) uses() string {
	var all []string
	for _, use := range s.Uses {
		all = append(all, use.Limit+": "+use.Figures)
	}
	return strings.Join(all, "; ")
}

type findings struct {
	Standings                []lookedUp
	Skipped                  []struct{ Limiter, Why string }
	Refusals                 []refusalRow
	Range, LostHash, AtLeast bool
}

func (o operator) find(text string) (found findings) {
	o.t.Helper()
	o.read(at("GET /limits?lookup", "X-Limiter-Lookup: "+url.PathEscape(text)), &found)
	return found
}

func (o operator) lookUp(text string) []lookedUp {
	o.t.Helper()
	return o.find(text).Standings
}

type blockList struct {
	Blocks []struct {
		keyRef
		Limiter, By, Reason, Unchecked string
		Since, Until                   int64
	}
	Cut    bool
	Unread string
}

func (o operator) blocks() (list blockList) {
	o.t.Helper()
	o.read(at("GET /limits?blocks"), &list)
	return list
}

// verdicts returns "api blocked, login unused".
func (o operator) verdicts(text string) string {
	o.t.Helper()
	var all []string
	for _, s := range o.lookUp(text) {
		all = append(all, s.Limiter+" "+s.Verdict)
	}
	return strings.Join(all, ", ")
}

const fromThePage = "X-Limiter-Order: 1"

type order struct {
	Action, Text, Reason string
	Keys                 []keyRef
	Seconds, Amount      int
	Limit                uint32
}

// orderFor is for every row that a look-up of text finds.
func (o operator) orderFor(action, text string, seconds int) order {
	o.t.Helper()
	wish := order{Action: action, Text: text, Seconds: seconds}
	for _, s := range o.lookUp(text) {
		wish.Keys = append(wish.Keys, s.keyRef)
	}
	return wish
}

func (o operator) post(wish order, headers ...string) *fasthttp.Response {
	o.t.Helper()
	body, err := json.Marshal(wish)
	testserver.Must(o.t, err)
	ctx, err := at("POST /limits", append(headers, "Content-Length: 0")...).parse()
	testserver.Must(o.t, err)
	ctx.Request.SetBody(body)
	o.handler(ctx)
	return &ctx.Response
}

// carryOut wants results such as "done; not done: The key", each of which may go on.
func (o operator) carryOut(wish order, want string) {
	o.t.Helper()
	resp := o.post(wish, fromThePage)
	var receipt struct {
		Results []struct{ Outcome, Detail string }
	}
	testserver.Must(o.t, json.Unmarshal(resp.Body(), &receipt))
	starts := strings.Split(want, "; ")
	matches := len(starts) == len(receipt.Results)
	for i := 0; matches && i < len(starts); i++ {
		got := receipt.Results[i]
		outcome, detail, _ := strings.Cut(starts[i], ": ")
		matches = got.Outcome == outcome && strings.HasPrefix(got.Detail, detail) && (detail == "") == (got.Detail == "")
	}
	if !matches {
		o.t.Errorf("%s %q: got %d %s, want %s", wish.Action, wish.Text, resp.StatusCode(), resp.Body(), want)
	}
}

func (o operator) do(action, text string, seconds int, want string) {
	o.t.Helper()
	o.carryOut(o.orderFor(action, text, seconds), want)
}
