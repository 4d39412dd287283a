package limiter_test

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
		"header from anyone":   {app: fiber.Config{ProxyHeader: "X-Forwarded-For"}, request: get(forwarded), want: "set EnableTrustedProxyCheck"},
		"header from nobody":   {app: fiber.Config{ProxyHeader: "X-Forwarded-For", EnableTrustedProxyCheck: true}, request: get(forwarded), want: "no TrustedProxies"},
		"proxy as client":      {request: from("10.0.0.1", forwarded), want: "set ProxyHeader"},
		"proxy on a socket":    {request: from("unix", forwarded), want: "set ProxyHeader"},
		"proxy not trusted":    {app: proxied, request: from("172.16.0.1", forwarded), want: "set ProxyHeader"},
		"wrong header":         {app: proxied, request: from("10.0.0.1", "CF-Connecting-IP: 203.0.113.5"), want: "set ProxyHeader"},
		"no key":               {cfg: session, request: get("Cookie: sid=hunter2"), want: "found no key"},
		"unrouted method":      {cfg: limiter.Config{Methods: []string{"PSOT"}}, request: get(), want: `"PSOT"`},
		"fine behind a proxy":  {app: proxied, request: from("10.0.0.1", forwarded)},
		"fine, public forgery": {request: get(forwarded)},
		"fine, private client": {request: from("10.0.0.1")},
		"fine with a key":      {cfg: session, request: get("Cookie: session_id=hunter2")},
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
