package behaviour

import (
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
)

func refuseAll(*fiber.Ctx) limiter.Limit { return limiter.Limit{} }

func TestPaths(t *testing.T) {
	unresolved := map[int]string{2: " /api/../x /api/%61uth/x"}[version] // v3 routes these as /x and /api/auth/x
	for _, test := range []struct {
		app                             fiber.Config
		include, exclude, limited, free string
	}{
		{include: "/login", free: "/ /log /login/x /loginx",
			limited: "/login /LOGIN /login/ /login/// /%6cogin /%4Cogin //login /./login /x/../login /login/. /login/x/.. /x/%2e%2e/login /login?a=1 http://example.test/login"},
		{include: "/api/*", exclude: "/api/auth/* /api/events", free: "/apix /api/auth /api/AUTH/x /api/events/ /",
			limited: "/api /api/ /api/x /api/auth/../users /api/auth/%2e%2e/users /api/auth%2f..%2fusers /api/authx /api//auth/x" + unresolved},
		{include: "/api* /api/v1/* /b/*", limited: "/api /apix /api/v2 /b/1", free: "/ap /c"},
		{include: "*", exclude: "/health", limited: "/ /x", free: "/health"},
		{exclude: "/", limited: "/x", free: "/"},
		{include: "/*", limited: "/ /x"},
		{include: `/Login/ /v1/a\:b`, limited: "/login /v1/a:b"},
		{app: fiber.Config{CaseSensitive: true}, include: "/Login", limited: "/Login /Login/", free: "/login"},
		{app: fiber.Config{StrictRouting: true}, include: "/a /b/ /c/*", limited: "/A /b/ /c /c/", free: "/a/ /b"},
		{app: fiber.Config{UnescapePath: true}, include: "/café", limited: "/caf%C3%A9"},
	} {
		s := limited(limiter.Config{LimitFunc: refuseAll, Include: strings.Fields(test.include), Exclude: strings.Fields(test.exclude)}, test.app)
		for path := range strings.FieldsSeq(test.limited) {
			s.expect(t, "429", at("GET "+path))
		}
		for path := range strings.FieldsSeq(test.free) {
			s.expect(t, "200", at("GET "+path))
		}
	}
}

func TestPatternsUseTheFullPath(t *testing.T) {
	app, sub := fiber.New(), fiber.New()
	sub.Use(limiter.New(limiter.Config{LimitFunc: refuseAll, Include: []string{" /sub/a "}}), ok)
	mount(app, "/sub", sub)
	serve(app).expect(t, "429 200", at("GET /sub/a"), at("GET /sub/b"))
}

func TestMethodsAndNext(t *testing.T) {
	s := limited(limiter.Config{LimitFunc: refuseAll, Methods: []string{" get", "Post"}, Next: func(c *fiber.Ctx) bool { return c.Get("Skip") != "" }})
	s.expect(t, "429 429 429 200", at("GET /"), at("HEAD /"), at("POST /"), at("PUT /"))
	resp := s.send(get("Skip: 1"))
	equal(t, resp.StatusCode(), 200)
	equal(t, limitHeaders(resp), "")
}

func TestExempt(t *testing.T) {
	s := limited(limiter.Config{LimitFunc: refuseAll, Exempt: []string{"10.0.0.0/8", " ::ffff:198.51.100.7 ", "2001:DB8::1"}}, proxied)
	s.expect(t, "200 200 200 200 200", from("10.0.0.1"), from("198.51.100.7"), from("2001:db8::1"),
		from("10.0.0.1", "X-Forwarded-For: 198.51.100.7"), from("10.0.0.1", "X-Forwarded-For: 10.0.0.9"))
	s.expect(t, "429 429 429 429 429 429", from("2001:db8::2"), get("X-Forwarded-For: 10.0.0.1"),
		from("10.0.0.1", "X-Forwarded-For: 198.51.100.7, 203.0.113.5"), from("10.0.0.1", "X-Forwarded-For: unknown"),
		from("10.0.0.1", "X-Forwarded-For: 198.51.100.7, junk, 10.0.0.2"), from("10.0.0.1", "X-Forwarded-For:"))
}
