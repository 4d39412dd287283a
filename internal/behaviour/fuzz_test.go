package behaviour

import (
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	parse "github.com/limiter/limiter/internal/counting/limits"
)

// answer sends a request that may be malformed, and says whether it was read.
func answer(s server, r request) (status int, body string, read bool) {
	ctx, err := r.parse()
	if err != nil || strings.ContainsAny(strings.Join(r, ""), "\r\n") {
		return 0, "", false
	}
	s.handler(ctx)
	return ctx.Response.StatusCode(), string(ctx.Response.Body()), true
}

func FuzzWindow(f *testing.F) {
	for _, seed := range []string{"30s", " 1H 30m", "900000", "1.5d", "1e9s", "99999999999999999999", "-1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		window, err := limiter.ParseWindow(text)
		if err != nil {
			return
		}
		again, err := limiter.ParseWindow(fmt.Sprint(window.Milliseconds()))
		if err != nil || again != window {
			t.Fatalf("%q gave %v, which reads back as %v, %v; want the same window", text, window, again, err)
		}
		if std, err := time.ParseDuration(text); err == nil && (std-window).Abs() > time.Millisecond {
			t.Fatalf("%q gave %v, and time.ParseDuration %v; want them to agree", text, window, std)
		}
	})
}

func FuzzLimit(f *testing.F) {
	for _, seed := range []string{"60/10s", "5 / Minute", "60/10", "0/1s", "9223372036854775807/1ms", "1/2/3", `"1,000 per 15M"`, "1_0r/m", "1,000/h, 5/week"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if clean := parse.Clean(text); clean == "" || strings.EqualFold(clean, "off") || strings.Contains(text, "\x00") {
			return
		}
		t.Setenv("FUZZ_LIMIT", text)
		if l, err := limiter.NewLimiter(limiter.Config{LimitEnv: "FUZZ_LIMIT", MaxKeys: 1}); err == nil {
			res, err := l.TakeKey(t.Context(), limiter.CustomKey("k"))
			if err != nil || !res.Allowed || res.Remaining != res.Limit-1 || res.Reset < time.Millisecond {
				t.Fatalf("%q: %+v, %v; want the first request admitted and counted", text, res, err)
			}
		}
	})
}

// Nothing that a client writes to the left of the proxy's entry moves its
// address, and any header at all gives some plain address.
func FuzzForwarded(f *testing.F) {
	for _, seed := range []string{"", "1.1.1.1", "[::1", "[::ffff:1.2.3.4%z]:80, 10.0.0.2", `"a,b",,`, "fe80::1%"} {
		f.Add(seed)
	}
	s := echoAddress(proxied)
	f.Fuzz(func(t *testing.T, forged string) {
		header := "X-Forwarded-For: " + forged
		for _, r := range []request{from("10.0.0.1", header+", 203.0.113.5"), from("10.0.0.1", header, "X-Forwarded-For: 203.0.113.5, 10.0.0.2")} {
			if _, got, read := answer(s, r); read && got != "203.0.113.5" {
				t.Fatalf("%q gave %s, want 203.0.113.5", r, got)
			}
		}
		if _, got, read := answer(s, from("10.0.0.1", header)); read {
			if addr, err := netip.ParseAddr(got); err != nil || addr.Zone() != "" || addr.Is4In6() {
				t.Fatalf("%q gave %s, want a plain address", forged, got)
			}
		}
	})
}

// The same for RFC 7239, where a client may also choose a quoted value of the proxy's element.
func FuzzStandardForwarded(f *testing.F) {
	for _, seed := range []string{"", "for=1.1.1.1", `for="`, `\";for=1.1.1.1,`, `a="\\`} {
		f.Add(seed, seed)
	}
	s := echoAddress(trusting("Forwarded", proxies...))
	f.Fuzz(func(t *testing.T, forged, host string) {
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(host) + `"`
		for _, element := range []string{"for=203.0.113.5;host=" + quoted, "host=" + quoted + `;for="203.0.113.5:80"`} {
			r := from("10.0.0.1", "Forwarded: "+forged+", "+element)
			if _, got, read := answer(s, r); read && got != "203.0.113.5" {
				t.Fatalf("%q gave %s, want 203.0.113.5", r, got)
			}
		}
	})
}

func FuzzViewerAddress(f *testing.F) {
	f.Add([]byte{32, 1, 13, 184, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}, uint16(443))
	f.Add([]byte{203, 0, 113, 5}, uint16(50123))
	s := echoAddress(trusting("CloudFront-Viewer-Address", proxies...))
	f.Fuzz(func(t *testing.T, raw []byte, port uint16) {
		addr, valid := netip.AddrFromSlice(raw)
		if _, got, _ := answer(s, from("10.0.0.1", fmt.Sprintf("CloudFront-Viewer-Address: %s:%d", addr, port))); valid && got != addr.Unmap().String() {
			t.Fatalf("%s gave %s, want the same address", addr, got)
		}
	})
}

// Two parameters are one key exactly when they are one number, and credentials
// keep their key whatever the scheme's case.
func FuzzSpellings(f *testing.F) {
	f.Add("7", "+007")
	f.Add("-0", "Bearer")
	f.Fuzz(func(t *testing.T, a, b string) {
		x, errA := strconv.Atoi(a)
		y, errB := strconv.Atoi(b)
		if same := limiter.ParamKey("p", a) == limiter.ParamKey("p", b); errA == nil && errB == nil && same != (x == y) {
			t.Fatalf("%q and %q: the same key is %v, want that exactly when they decode alike", a, b, same)
		}
		if strings.Trim(a, " \t") != "" && limiter.HeaderKey("Authorization", "Bearer "+a) != limiter.HeaderKey("Authorization", "bEARER \t "+a) {
			t.Fatalf("%q has two keys, want one for every spelling of Bearer", a)
		}
		_, _ = limiter.HeaderKey("Authorization", b), limiter.SessionKey("sid", b) // must not panic
	})
}

// Whatever comes with a spent session, it gets no new budget.
func FuzzCookies(f *testing.F) {
	for _, seed := range []string{"", "session_id=1", `__Secure-better-auth.session_token="%`, "better-auth.session_token=.;;=", "a=%zz"} {
		f.Add(seed, uint8(3))
	}
	s := limited(limiter.Config{Max: 1, Window: "1d", Key: limiter.BySession()})
	s.send(get(betterAuth + "token.sig"))
	s.send(get("Cookie: session_id=1; session_id=2")) // spends the address's budget
	f.Fuzz(func(t *testing.T, other string, encode uint8) {
		var session string
		for i, c := range "token.s" {
			session += fmt.Sprintf([]string{"%c", "%%%x"}[encode>>i&1], c)
		}
		for _, r := range []request{get(betterAuth + session + "; " + other), get("Cookie: " + other + "; better-auth.session_token=" + session)} {
			if status, _, read := answer(s, r); read && status != 429 {
				t.Fatalf("%q: %d, want 429", r, status)
			}
		}
	})
}

// A path is limited if the router, or a server that cleans paths, takes it into scope.
func FuzzPaths(f *testing.F) {
	for _, seed := range []string{"login", "LOGIN//", "api/auth/../x", "a/%2e./%6cogin/.", "api/auth/.%2fx", "%"} {
		f.Add(seed)
	}
	s := limited(limiter.Config{LimitFunc: refuseAll, Include: []string{"/login", "/api/*"}, Exclude: []string{"/api/auth/*"}})
	app := fiber.New()
	app.Get("/login", ok)
	router := serve(app)
	f.Fuzz(func(t *testing.T, target string) {
		r := at("GET /" + target)
		status, _, read := answer(s, r)
		if !read || status == 429 || strings.ContainsAny(target, " ?#") || strings.Contains(r[1], "://") {
			return
		}
		if routed, _, _ := answer(router, r); routed == 200 {
			t.Fatalf("%q reaches /login unlimited, want it limited", r)
		}
		decoded, err := url.PathUnescape("/" + target)
		ctx, _ := r.parse()
		clean := path.Clean(decoded) + "/"
		if err == nil && len(ctx.URI().PathOriginal()) > 0 &&
			(clean == "/login/" || strings.HasPrefix(clean, "/api/") && !strings.HasPrefix(strings.ToLower(clean), "/api/auth/")) {
			t.Fatalf("%q cleans to %s, want it limited", r, clean)
		}
	})
}
