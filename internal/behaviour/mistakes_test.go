package behaviour

import (
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
)

func TestMistakesAreLoggedOnce(t *testing.T) {
	const forwarded = "X-Forwarded-For: 203.0.113.5"
	session := limiter.Config{Key: limiter.BySession()}
	for name, test := range map[string]struct {
		cfg     limiter.Config
		app     fiber.Config
		request request
		want    string
	}{
		"header unchecked":      {app: fiber.Config{ProxyHeader: "X-Forwarded-For"}, request: get(forwarded), want: "in fiber.Config"},
		"header from everyone":  {app: trusting("X-Forwarded-For", "0.0.0.0/0"), request: get(forwarded), want: "from anyone"},
		"header from nobody":    {app: trusting("X-Forwarded-For"), request: get(forwarded), want: "trusts no proxy"},
		"header without client": {app: proxied, request: from("10.0.0.1", "X-Forwarded-For: unknown"), want: "gave no client address"},
		"carrier-grade proxy":   {request: from("100.64.0.7", forwarded), want: "set ProxyHeader"},
		"adaptor":               {request: from("0.0.0.0", forwarded), want: "set ProxyHeader"},
		"empty key":             {cfg: limiter.Config{KeyGenerator: func(c *fiber.Ctx) string { return c.FormValue("email") }}, request: get(), want: `given the key ""`},
		"seconds":               {cfg: limiter.Config{Window: "3600"}, request: get(), want: `write "3600s"`},
		"fine in milliseconds":  {cfg: limiter.Config{Window: "900000"}, request: get()},
		"proxy as client":       {request: from("10.0.0.1", forwarded), want: "set ProxyHeader"},
		"proxy on a socket":     {request: from("unix", forwarded), want: "set ProxyHeader"},
		"proxy not trusted":     {app: proxied, request: from("172.16.0.1", forwarded), want: "set ProxyHeader"},
		"wrong header":          {app: proxied, request: from("10.0.0.1", "CF-Connecting-IP: 203.0.113.5"), want: "set ProxyHeader"},
		"no key":                {cfg: session, request: get("Cookie: sid=hunter2"), want: "found no key"},
		"unrouted method":       {cfg: limiter.Config{Methods: []string{"PSOT"}}, request: get(), want: `"PSOT"`},
		"fine behind a proxy":   {app: proxied, request: from("10.0.0.1", forwarded)},
		"fine, public forgery":  {request: get(forwarded)},
		"fine, private client":  {request: from("10.0.0.1")},
		"fine with a key":       {cfg: session, request: get("Cookie: session_id=hunter2")},
	} {
		t.Run(name, func(t *testing.T) {
			logs, s := captureLog(t), limited(test.cfg, test.app)
			race(250, test.request, s)
			equal(t, logs.count("\n"), min(len(test.want), 1))
			if test.want != "" {
				equal(t, logs.count(test.want), 1)
			}
			equal(t, logs.count("hunter2")+logs.count("203.0.113.5")+logs.count("10.0.0.1"), 0)
		})
	}
}
