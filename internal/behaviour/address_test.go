package behaviour

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
)

var (
	proxies = []string{"10.0.0.0/24", "fd00::1"}
	proxied = trusting("X-Forwarded-For", proxies...)
)

func echoAddress(cfg fiber.Config) server {
	app := fiber.New(cfg)
	app.Use(func(c *fiber.Ctx) error { return c.SendString(limiter.ClientIP(c).String()) })
	return serve(app)
}

func TestClientIP(t *testing.T) {
	const proxy, xff, chunked = "10.0.0.1", "X-Forwarded-For: ", "Transfer-Encoding: chunked\r\n\r\n0"
	cloudflare, cloudfront := trusting("CF-Connecting-IP", proxies...), trusting("CloudFront-Viewer-Address", proxies...)
	everyone, standard := trusting("x-forwarded-for", "0.0.0.0/0", "::/0"), trusting("Forwarded", proxies...)
	for _, test := range []struct {
		app     fiber.Config
		request request
		want    string
	}{
		{fiber.Config{}, from(proxy, xff+"203.0.113.5"), proxy},
		{fiber.Config{}, from("::ffff:192.0.2.1"), client},
		{fiber.Config{}, from("unix", xff+"203.0.113.5"), "invalid IP"},
		{proxied, get(xff + "203.0.113.5"), client},
		{proxied, from(proxy), proxy},
		{proxied, from("unix"), "invalid IP"},
		{proxied, from("unix", xff+"203.0.113.5"), "203.0.113.5"},
		{proxied, from("fd00::1", xff+"1.1.1.1, 203.0.113.5 ,\t10.0.0.2"), "203.0.113.5"},
		{proxied, from("::ffff:10.0.0.1", xff+"junk,203.0.113.5:1001,::ffff:10.0.0.2"), "203.0.113.5"},
		{proxied, from(proxy, xff+"1.1.1.1", "x-forwarded-for: 203.0.113.5", "Accept: */*", "X-FORWARDED-FOR:10.0.0.2"), "203.0.113.5"},
		{proxied, from(proxy, xff+"junk", xff+"203.0.113.5"), "203.0.113.5"},
		{proxied, from(proxy, xff+"1.1.1.1,\r\n 203.0.113.5"), "203.0.113.5"},
		{proxied, from(proxy, xff+"203.0.113.5", "X-Forwarded-For-Too: 1.1.1.1", "Note: X-Forwarded-For: 1.1.1.1"), "203.0.113.5"},
		{proxied, from(proxy, xff+"[2001:DB8::1]:443"), "2001:db8::1"},
		{proxied, from(proxy, xff+"fe80::1%eth0"), "fe80::1"},
		{proxied, from(proxy, xff+"1.1.1.1, unknown"), proxy},
		{proxied, from(proxy, xff+"1.1.1.1", xff+"unknown, 10.0.0.2"), proxy},
		{proxied, from(proxy, xff+"10.0.0.3, 10.0.0.2"), "10.0.0.3"},
		{proxied, from(proxy, xff+"10.0.0.4", xff+"10.0.0.3, 10.0.0.2"), "10.0.0.4"},
		{proxied, from(proxy, xff+"203.0.113.5"+strings.Repeat(", 10.0.0.2", 100_000)), "203.0.113.5"},
		{everyone, get(xff + "1.1.1.1, 203.0.113.5"), "203.0.113.5"},
		{everyone, from("2001:db8::9", xff+"1.1.1.1, 2001:db8::1"), "2001:db8::1"},
		{trusting("X-Forwarded-For", "0.0.0.0/1", "128.0.0.0/1", "10.0.0.2"), get(xff + "1.1.1.1, 203.0.113.5, 10.0.0.2"), "203.0.113.5"},
		{standard, from(proxy, "Forwarded: for=1.1.1.1, proto=https; For=203.0.113.5;by=10.0.0.1, for=10.0.0.2"), "203.0.113.5"},
		{standard, from(proxy, `Forwarded: for="unclosed, for="[2001:db8::1]:4711"`), "2001:db8::1"},
		{standard, from(proxy, `Forwarded: for=203.0.113.5;host="a\",for=1.1.1.1;b\\"`), "203.0.113.5"},
		{standard, from(proxy, "Forwarded: for=1.1.1.1, for=_hidden"), proxy},
		{standard, from(proxy, "Forwarded: for=1.1.1.1, proto=https"), proxy},
		{cloudfront, from(proxy, "CloudFront-Viewer-Address: 2001:db8::1:50123"), "2001:db8::1"},
		{cloudfront, from(proxy, "CloudFront-Viewer-Address: 2001:db8::1:443"), "2001:db8::1"},
		{cloudfront, from(proxy, "CloudFront-Viewer-Address: 203.0.113.5:50123"), "203.0.113.5"},
		{cloudflare, from(proxy, "cf-connecting-ip: 203.0.113.5", xff+"1.1.1.1"), "203.0.113.5"},
		{cloudflare, request{proxy, "POST /", "CF-Connecting-IP: 203.0.113.5", chunked, "CF-Connecting-IP: 1.1.1.1"}, "203.0.113.5"},
		{cloudflare, request{proxy, "POST /", chunked, "CF-Connecting-IP: 1.1.1.1"}, proxy},
	} {
		if got := string(echoAddress(test.app).send(test.request).Body()); got != test.want {
			t.Errorf("%.200q: got %s, want %s", test.request, got, test.want)
		}
	}

	t.Run("Trailer", func(t *testing.T) {
		// Newer fasthttp rejects this trailer by itself.
		if ctx, err := (request{proxy, "POST /", xff + "203.0.113.5", chunked, xff + "1.1.1.1"}).parse(); err == nil {
			echoAddress(proxied).handler(ctx)
			equal(t, string(ctx.Response.Body()), "203.0.113.5")
		}
	})
	t.Run("BuiltInCode", func(t *testing.T) {
		ctx, _ := from(proxy).parse()
		ctx.Request.Reset()
		ctx.Request.Header.Add("X-Forwarded-For", "1.1.1.1")
		ctx.Request.Header.Add("X-Forwarded-For", "203.0.113.5")
		echoAddress(proxied).handler(ctx)
		equal(t, string(ctx.Response.Body()), "203.0.113.5")
	})
}

func TestAddressesThatShareACounter(t *testing.T) {
	for _, test := range []struct {
		key           limiter.KeyFunc
		peers, status string
	}{
		{nil, "2001:db8::1 2001:db8::ffff:2 2001:db8:0:1::1", "200 429 200"},
		{limiter.ByIP(), "::ffff:192.0.2.1 192.0.2.1 ::ffff:192.0.2.2", "200 429 200"},
		{limiter.ByIP(), "64:ff9b::192.0.2.1 64:ff9b::192.0.2.2 192.0.2.1", "200 200 429"},
		{limiter.ByIP(), "64:ff9b:1::192.0.2.1 64:ff9b:1::192.0.2.2", "200 200"},
		{limiter.ByIP(), "2002:c000:201:1::1 2002:c000:201:2::1 192.0.2.1", "200 429 429"},
		{limiter.ByIP(52), "2001:db8:0:1::1 2001:db8:0:fff::1 2001:db8:0:1000::1", "200 429 200"},
		{limiter.ByIP(128), "2001:db8::1 2001:db8::2", "200 200"},
		{limiter.ByIP(32), "c000:201::1 192.0.2.1", "200 200"},
		{limiter.ByIP(), "unix unix", "200 200"},
		{limiter.ByIP(), "0.0.0.0 0.0.0.0", "200 429"},
	} {
		var requests []request
		for peer := range strings.FieldsSeq(test.peers) {
			requests = append(requests, from(peer))
		}
		limited(limiter.Config{Max: 1, Key: test.key}).expect(t, test.status, requests...)
	}
}

func TestDefaultKeyWithoutAnAddress(t *testing.T) {
	limited(limiter.Config{Max: 1}).expect(t, "200 429 200 200 429",
		from("unix", "User-Agent: a"), from("unix", "User-Agent: a"), from("unix", "User-Agent: b"), from("unix"))
}

func TestForgedHeadersGainNothing(t *testing.T) {
	s := limited(limiter.Config{Max: 2}, proxied)
	for i, want := range []string{"200", "200", "429", "429"} {
		s.expect(t, want, get(fmt.Sprint("X-Forwarded-For: 1.1.1.", i)))
		s.expect(t, want, from("10.0.0.1", fmt.Sprintf("X-Forwarded-For: 1.1.1.%d, 203.0.113.5:100%d, 10.0.0.2", i, i)))
	}
}
