package behaviour

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"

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
	board, err := dashboard.New(anyone, config...)
	testserver.Must(t, err)
	app := fiber.New()
	app.All("/limits", board.Handler())
	return app, board
}

type pageData struct {
	Admitted, Refused, Unavailable []int
	Limiters                       []struct {
		Name, CountsBy, Store string
		Limits, Paths         []string
		Off, DryRun           bool
		Admitted, Refused     int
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
	Latest []struct {
		Limit, Outcome string
		Count          int
		Time, WaitTo   int64
	}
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

type lookedUp struct {
	ID, Limiter, Verdict, Key string
	Uses                      []string
}

func (o operator) lookUp(text string) []lookedUp {
	o.t.Helper()
	var found struct{ Standings []lookedUp }
	o.read(at("GET /limits?lookup", "X-Limiter-Lookup: "+url.PathEscape(text)), &found)
	return found.Standings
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

// order blocks or unblocks text in every limiter that has a key for it.
func (o operator) order(action, text string, seconds int, headers ...string) *fasthttp.Response {
	o.t.Helper()
	var ids []string
	for _, s := range o.lookUp(text) {
		ids = append(ids, s.ID)
	}
	body, err := json.Marshal(map[string]any{"action": action, "text": text, "limiters": ids, "seconds": seconds})
	testserver.Must(o.t, err)
	ctx, err := at("POST /limits", append(headers, "Content-Length: 0")...).parse()
	testserver.Must(o.t, err)
	ctx.Request.SetBody(body)
	o.handler(ctx)
	return &ctx.Response
}
