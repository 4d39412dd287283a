package limiter_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/extractors"
	"github.com/gofiber/fiber/v3/middleware/basicauth"
	"github.com/gofiber/fiber/v3/middleware/csrf"
	"github.com/gofiber/fiber/v3/middleware/keyauth"
	theirs "github.com/gofiber/fiber/v3/middleware/limiter"
	"github.com/gofiber/fiber/v3/middleware/session"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/golang-jwt/jwt/v5"
	"github.com/valyala/fasthttp"

	limiter "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/internal/testserver"
)

// These tests are for what only Fiber v3 has. TestBehaviour runs the rest.

func ok(c fiber.Ctx) error { return c.SendString("ok") }

func appOf(first any, rest ...any) *fiber.App {
	app := fiber.New()
	app.Get("/:id?", first, append(rest, ok)...)
	return app
}

// sendFrom takes a peer, or "unix", and then a target and header lines.
func sendFrom(app *fiber.App, peer, target string, headers ...string) *fasthttp.Response {
	var addr net.Addr = &net.UnixAddr{}
	if peer != "unix" {
		addr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(peer), 4000))
	}
	ctx := new(fasthttp.RequestCtx)
	ctx.Init(new(fasthttp.Request), addr, nil)
	ctx.Request.SetRequestURI(target)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		ctx.Request.Header.Add(name, value)
	}
	app.Handler()(ctx)
	return &ctx.Response
}

// expect sends requests such as "/path|Name: value", and wants statuses such as "200 429".
func expect(t *testing.T, app *fiber.App, want string, requests ...string) {
	t.Helper()
	var got []string
	for _, r := range requests {
		parts := strings.Split(r, "|")
		got = append(got, fmt.Sprint(sendFrom(app, "192.0.2.1", parts[0], parts[1:]...).StatusCode()))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%q: got %v, want %s", requests, got, want)
	}
}

func fieldsOfConfig(t *testing.T, path string) map[string]string {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
	if err != nil {
		t.Skipf("the other front end is not in this module's zip: %v", err)
	}
	fields := map[string]string{}
	ast.Inspect(file, func(n ast.Node) bool {
		if config, ok := n.(*ast.StructType); ok {
			for _, f := range config.Fields.List {
				fields[f.Names[0].Name] = strings.NewReplacer("*fiber.Ctx", "fiber.Ctx", "LimiterHandler", "Handler").Replace(types.ExprString(f.Type) + " " + f.Doc.Text())
			}
		}
		return true
	})
	return fields
}

func TestConfigMatchesTheOneForV2(t *testing.T) {
	v2, v3 := fieldsOfConfig(t, "../config.go"), fieldsOfConfig(t, "config.go")
	for _, field := range reflect.VisibleFields(reflect.TypeFor[theirs.Config]()) {
		if _, have := v3[field.Name]; !have && field.IsExported() {
			t.Errorf("Fiber's own Config has %s, want it in ours too", field.Name)
		}
		if _, shared := v2[field.Name]; !shared {
			delete(v3, field.Name)
		}
	}
	for name := range v3 {
		if _, shared := v2[name]; !shared {
			t.Errorf("%s is only here, want it in the v2 front end too", name)
		}
	}
	for name, want := range v2 {
		if v3[name] != want {
			t.Errorf("%s is\n%s\nand for v2\n%s", name, v3[name], want)
		}
	}
}

// Fiber's own limiter is the reference: both get the same settings and requests.
func TestFieldsOfFibersOwnLimiter(t *testing.T) {
	next := func(c fiber.Ctx) bool { return c.Query("next") != "" }
	maxOf := func(c fiber.Ctx) int {
		if next(c) {
			t.Error("MaxFunc ran before Next, want Next first")
		}
		return fiber.Query[int](c, "max")
	}
	keyOf := func(c fiber.Ctx) string {
		if c.Query("max") == "0" {
			t.Error("KeyGenerator ran for a request that MaxFunc skips, want no call")
		}
		return c.Query("key")
	}
	hours := func(c fiber.Ctx) time.Duration { return time.Duration(fiber.Query[int](c, "hours")) * time.Hour }
	for _, disable := range []bool{false, true} {
		own := appOf(theirs.New(theirs.Config{Next: next, MaxFunc: maxOf, KeyGenerator: keyOf, ExpirationFunc: hours, Expiration: 5 * time.Hour, DisableHeaders: disable}))
		ours := appOf(limiter.New(limiter.Config{Next: next, MaxFunc: maxOf, KeyGenerator: keyOf, ExpirationFunc: hours, Expiration: 5 * time.Hour, DisableHeaders: disable, Headers: limiter.XRateLimitHeaders}))
		for query := range strings.FieldsSeq("next=1 max=0 key=a&max=-1 key=b&max=2&hours=3 key=b&max=2&hours=1 key=b&max=2&hours=9 key=c&max=1&hours=-1 key=c&max=1") {
			show := func(app *fiber.App) string {
				resp := sendFrom(app, "192.0.2.1", "/?"+query)
				name := map[int]string{200: "X-RateLimit-Reset", 429: "Retry-After"}[resp.StatusCode()]
				seconds, _ := strconv.Atoi(string(resp.Header.Peek(name)))
				return fmt.Sprint(resp.StatusCode(), " for ", (seconds+1800)/3600, " hours")
			}
			if got, want := show(ours), show(own); got != want {
				t.Errorf("%s, DisableHeaders %v: got %s, want %s", query, disable, got, want)
			}
		}
	}
	if _, err := limiter.NewLimiter(limiter.Config{Name: "n", MaxFunc: maxOf, LimitFunc: func(fiber.Ctx) limiter.Limit { return limiter.Unlimited }}); err == nil {
		t.Error("MaxFunc and LimitFunc together are accepted, want an error")
	}
}

func TestAlgorithmsMakeHandlers(t *testing.T) {
	algorithms := []limiter.Handler{limiter.FixedWindow{}, limiter.AtomicFixedWindow{}, limiter.SlidingWindow{}}
	for i, want := range []string{"60", "60", "61"} {
		algorithm := algorithms[i]
		synctest.Test(t, func(t *testing.T) {
			app := appOf(algorithm.New(nil))
			expect(t, app, "200 200 200 200 200", "/", "/", "/", "/", "/")
			if got := string(sendFrom(app, "192.0.2.1", "/").Header.Peek("Retry-After")); got != want {
				t.Errorf("%T: Retry-After is %q, want %s", algorithm, got, want)
			}
		})
	}
}

// Each peer must be believed exactly when Fiber believes it.
func TestProxySettings(t *testing.T) {
	for _, trust := range []fiber.TrustProxyConfig{{}, {Loopback: true}, {Private: true}, {LinkLocal: true}, {UnixSocket: true}, {Proxies: []string{"192.0.2.0/24"}}} {
		for _, on := range []bool{false, true} {
			app := fiber.New(fiber.Config{ProxyHeader: "X-Forwarded-For", TrustProxy: on, TrustProxyConfig: trust})
			app.Use(func(c fiber.Ctx) error {
				if got := limiter.ClientIP(c).String(); (got == "203.0.113.5") != c.IsProxyTrusted() || got == "1.1.1.1" {
					t.Errorf("%+v, TrustProxy %v, peer %v: got %s, want the forwarded address exactly when Fiber trusts the peer", trust, on, c.RequestCtx().RemoteAddr(), got)
				}
				return nil
			})
			for peer := range strings.FieldsSeq("unix 127.0.0.9 ::1 10.1.1.1 172.31.0.1 172.32.0.1 192.168.0.1 fd00::1 169.254.0.1 fe80::1 192.0.2.1") {
				sendFrom(app, peer, "/", "X-Forwarded-For: 1.1.1.1, 203.0.113.5")
			}
		}
	}
}

func once(key limiter.KeyFunc) fiber.Handler { return limiter.New(limiter.Config{Max: 1, Key: key}) }

func TestByIdentity(t *testing.T) {
	sum := sha256.Sum256([]byte("secret"))
	hash := "{SHA256}" + base64.StdEncoding.EncodeToString(sum[:])
	as := func(user string) string {
		return "/|Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":secret"))
	}
	app := appOf(basicauth.New(basicauth.Config{Users: map[string]string{"ada": hash, "bob": hash}}), once(limiter.ByIdentity(basicauth.UsernameFromContext)))
	expect(t, app, "200 429 200", as("ada"), as("ada"), as("bob"))

	app = appOf(keyauth.New(keyauth.Config{Validator: func(fiber.Ctx, string) (bool, error) { return true, nil }}), once(limiter.ByIdentity(keyauth.TokenFromContext)))
	expect(t, app, "200 429 200", "/|Authorization: Bearer a", "/|Authorization: bearer a", "/|Authorization: Bearer b")
}

func TestByStoredSession(t *testing.T) {
	app := appOf(session.New(), limiter.New(limiter.Config{Max: 2, Key: limiter.FirstOf(limiter.ByStoredSession(), limiter.ByIP())}), func(c fiber.Ctx) error {
		session.FromContext(c).Set("user", "ada")
		return c.Next()
	})
	cookie, _, _ := strings.Cut(string(sendFrom(app, "192.0.2.1", "/").Header.PeekCookie("session_id")), ";")
	expect(t, app, "200 429", "/|Cookie: session_id=invented", "/|Cookie: session_id=another")
	expect(t, app, "200 200 429", "/|Cookie: "+cookie, "/|Cookie: "+cookie, "/|Cookie: "+cookie)
	if got := string(sendFrom(app, "192.0.2.1", "/", "Cookie: "+cookie).Header.PeekCookie("session_id")); !strings.HasPrefix(got, cookie+";") {
		t.Errorf("a refusal set the cookie %q, want the session to go on", got)
	}
}

func TestKeepingEveryCookieGainsNoBudget(t *testing.T) {
	pass := func(c fiber.Ctx) error { return c.Next() }
	withCSRF, store := session.NewWithStore()
	for name, test := range map[string]struct {
		sessions, before fiber.Handler
		admitted         int
	}{
		"empty":            {session.New(), pass, 2},
		"absolute timeout": {session.New(session.Config{AbsoluteTimeout: time.Hour}), pass, 2},
		"csrf token":       {withCSRF, csrf.New(csrf.Config{Session: store}), 2},
		// Each of the two admitted requests has started a session.
		"written by the app": {session.New(), func(c fiber.Ctx) error { session.FromContext(c).Set("theme", "dark"); return c.Next() }, 6},
	} {
		app := appOf(test.sessions, test.before, limiter.New(limiter.Config{Max: 2, Key: limiter.FirstOf(limiter.ByStoredSession(), limiter.ByIP())}))
		admitted := 0
		send := func(cookie string) string {
			resp := sendFrom(app, "192.0.2.1", "/", "Cookie: "+cookie)
			if resp.StatusCode() == fiber.StatusOK {
				admitted++
			}
			cookie, _, _ = strings.Cut(string(resp.Header.PeekCookie("session_id")), ";")
			return cookie
		}
		var cookies []string
		for range 20 {
			cookies = append(cookies, send(""))
		}
		for _, cookie := range slices.Repeat(cookies, 3) {
			send(cookie)
		}
		if admitted != test.admitted {
			t.Errorf("%s: %d admitted, want %d", name, admitted, test.admitted)
		}
	}
}

// jwtware stands for gofiber's JWT middleware, with the same FromContext.
var jwtware jwtMiddleware

type jwtMiddleware struct{}

var signingKey = []byte("secret")

func (m jwtMiddleware) verify(c fiber.Ctx) error {
	if token, err := jwt.Parse(c.Query("token"), func(*jwt.Token) (any, error) { return signingKey, nil }); err == nil {
		c.Locals(m, token)
	}
	return c.Next()
}

func (m jwtMiddleware) FromContext(ctx any) *jwt.Token {
	token, _ := fiber.ValueFromContext[*jwt.Token](ctx, m)
	return token
}

func TestBySubject(t *testing.T) {
	with := func(claims jwt.MapClaims) string {
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(signingKey)
		testserver.Must(t, err)
		return "/?token=" + token
	}
	app := appOf(jwtware.verify, once(limiter.BySubject(jwtware.FromContext)))
	expect(t, app, "200 429 200", with(jwt.MapClaims{"sub": "ada"}), with(jwt.MapClaims{"sub": "ada", "jti": "2"}), with(jwt.MapClaims{"sub": "bob"}))
	expect(t, app, "200 200 200 200", "/", "/", with(nil), with(nil))

	defer func() {
		if !strings.Contains(fmt.Sprint(recover()), "give jwtware.FromContext") {
			t.Error("a function that returns no token is accepted, want a panic that says to give jwtware.FromContext")
		}
	}()
	limiter.BySubject(session.FromContext)
}

func TestByExtractor(t *testing.T) {
	chain := extractors.Chain(extractors.FromAuthHeader("Bearer"), extractors.FromCookie("key"), extractors.FromQuery("key"))
	expect(t, appOf(once(limiter.ByExtractor(chain))), "200 429 429 200 200 200", "/|Authorization: bearer a", "/|Cookie: key=a", "/?key=a", "/?key=b", "/", "/")
	expect(t, appOf(once(limiter.ByExtractor(extractors.FromParam("id")))), "200 429", "/7", "/007")
	expect(t, appOf(once(limiter.ByExtractor(extractors.FromHeader("Authorization")))), "200 429", "/|Authorization: Bearer a", "/|Authorization: bearer  a")
}

type tenantCtx struct{ fiber.DefaultCtx }

func (c *tenantCtx) tenant() string { return c.Query("tenant") }

func TestCustomContext(t *testing.T) {
	app := fiber.NewWithCustomCtx(func(app *fiber.App) fiber.CustomCtx { return &tenantCtx{*fiber.NewDefaultCtx(app)} })
	app.Use(limiter.New(limiter.Config{
		Max: 1, SkipFailedRequests: true, KeyGenerator: func(c fiber.Ctx) string { return c.(*tenantCtx).tenant() },
	}), func(c fiber.Ctx) error { return c.SendString(c.(*tenantCtx).tenant()) })
	expect(t, app, "200 429 200", "/?tenant=a", "/?tenant=a", "/?tenant=b")
}

func TestDomain(t *testing.T) {
	app := fiber.New()
	app.Domain("a.test").Use(once(nil))
	app.Domain("b.test").Get("/", once(nil), ok)
	app.Use(ok)
	expect(t, app, "200 429 200 429 200 200", "http://a.test/", "http://a.test/x", "http://b.test/", "http://b.test/", "http://c.test/", "http://c.test/")
}

func TestByRouteUnderDomain(t *testing.T) {
	l, err := limiter.NewLimiter(limiter.Config{Name: "routes", Max: 1, Key: limiter.ByRoute()})
	testserver.Must(t, err)
	app, sub := fiber.New(), fiber.New()
	sub.Get("/x", ok)
	app.Use(l.Handler())
	for _, host := range []string{"a.test", "B.test", ":tenant.c.test"} {
		app.Domain(host).Get("/x", ok)
	}
	app.Domain("d.test").Use(sub)
	app.Get("/x", ok)
	for _, pair := range [][2]string{{"a.test", "A.test:80"}, {"b.test", "b.test"}, {"one.c.test", "two.c.test"}, {"d.test", "d.test"}, {"any.test", "invented.test"}} {
		expect(t, app, "200 429", "http://"+pair[0]+"/x", "http://"+pair[1]+"/x")
	}
	for _, template := range []string{"/x", "a.test/x", "b.test/x", ":tenant.c.test/x", "d.test/x"} {
		if res, _ := l.PeekKey(t.Context(), limiter.RouteKey("GET", template)); res.Remaining != 0 {
			t.Errorf("RouteKey(GET, %s) has %d left, want the route's spent count", template, res.Remaining)
		}
	}
}

func TestRoutesAddedWhileRunning(t *testing.T) {
	app := fiber.New()
	app.Get("/early", once(nil), ok)
	expect(t, app, "200", "/early")
	app.Get("/late", once(nil), ok)
	app.RebuildTree()
	expect(t, app, "429 200 429", "/early", "/late", "/late")
}

// The handlers go on using the limiters after the timeout has answered, which
// the race detector watches.
func TestAbandonedHandlers(t *testing.T) {
	outer, err := limiter.NewLimiter(limiter.Config{Name: "outer", Max: 1000, SkipFailedRequests: true})
	testserver.Must(t, err)
	var handlers sync.WaitGroup
	app := fiber.New()
	app.Get("/", outer.Handler(), timeout.New(func(c fiber.Ctx) error {
		defer handlers.Done()
		return c.Next()
	}, timeout.Config{Timeout: 5 * time.Millisecond}), limiter.New(limiter.Config{Max: 1000, SkipSuccessfulRequests: true}), func(c fiber.Ctx) error {
		for !c.IsAbandoned() {
			time.Sleep(time.Millisecond)
		}
		for range 100 {
			if _, counted := limiter.ResultOf(c); !counted {
				t.Error("the handler has lost its result, want ResultOf to work after the timeout")
			}
			_, _ = outer.Peek(c)
			c.Set("Late", "write")
		}
		return nil
	})
	ln := testserver.Listen(t)
	go func() { _ = app.Listener(ln, fiber.ListenConfig{DisableStartupMessage: true}) }()
	for range 30 {
		handlers.Add(1)
		resp, err := http.Get("http://" + ln.Addr().String())
		testserver.Must(t, err)
		_ = resp.Body.Close()
		if resp.StatusCode < 400 || resp.Header.Get("RateLimit-Limit") != "" {
			t.Errorf("got %d with %v, want a failure without limit headers", resp.StatusCode, resp.Header)
		}
	}
	handlers.Wait()
	if res, _ := outer.PeekKey(t.Context(), limiter.IPKey(netip.MustParseAddr("127.0.0.1"))); res.Remaining != 1000 {
		t.Errorf("%d remaining, want all 1000, since timeouts are failures", res.Remaining)
	}
}
