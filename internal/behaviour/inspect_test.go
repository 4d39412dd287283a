package behaviour

import (
	"crypto/tls"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cache"
	"github.com/gofiber/fiber/v2/middleware/compress"
	"github.com/gofiber/fiber/v2/middleware/cors"
	"github.com/gofiber/fiber/v2/middleware/encryptcookie"
	"github.com/gofiber/fiber/v2/middleware/etag"
	"github.com/gofiber/fiber/v2/middleware/helmet"
	"github.com/gofiber/fiber/v2/middleware/idempotency"
	"github.com/gofiber/fiber/v2/middleware/recover"
	"github.com/gofiber/fiber/v2/middleware/requestid"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/testserver"
)

// These tests fail when a new Fiber or fasthttp hides something from package inspect.
// What it finds only in Fiber v3 is in TestByRouteUnderDomain and TestKeepingEveryCookieGainsNoBudget.

func routesOf(app *fiber.App) (stacks inspect.Routes) {
	for _, stack := range app.Stack() {
		var routes []inspect.Route
		for _, r := range stack {
			routes = append(routes, inspect.NewRoute(r, r.Method, r.Path, r.Handlers, false))
		}
		stacks = append(stacks, routes)
	}
	return stacks
}

func TestInspectionRecognisesMiddleware(t *testing.T) {
	for want, handlers := range map[inspect.Middleware][]fiber.Handler{
		0:                     {next, limiter.New()},
		inspect.Cache:         {cache.New()},
		inspect.Idempotency:   {idempotency.New()},
		inspect.CORS:          {cors.New()},
		inspect.EncryptCookie: {encryptcookie.New(encryptcookie.Config{Key: strings.Repeat("A", 32)})},
		inspect.Timeout:       {withTimeout(next)},
		inspect.Plain:         {compress.New(), etag.New(), helmet.New(), quietLogger(), recover.New(), requestid.New()},
	} {
		for i, handler := range handlers {
			app := fiber.New()
			app.Use(handler)
			if got := routesOf(app).Middleware(); got != want {
				t.Errorf("handler %d on a route: got the kind %b, want %b", i, got, want)
			}
			var got inspect.Middleware
			behind(wrap(handler), func(*fiber.Ctx) error { got = inspect.Calling(); return nil }).send(get())
			if got&^inspect.Serving != want || got&inspect.Serving == 0 && want != inspect.Timeout {
				t.Errorf("handler %d on the call stack: got the kind %b, want %b", i, got, want|inspect.Serving)
			}
		}
	}
	equal(t, inspect.Calling(), 0)
}

func TestInspectionKnowsWhenALimiterLeads(t *testing.T) {
	limit := limiter.New()
	for name, test := range map[string]struct {
		mount func(*fiber.App)
		want  bool
	}{
		"first":                  {func(app *fiber.App) { app.Use(limit, cache.New()) }, true},
		"after plain middleware": {func(app *fiber.App) { app.Use(recover.New(), limiter.New()).Use("/api", cors.New()).Use(limit) }, true},
		"after the app's own":    {func(app *fiber.App) { app.Post("/x", next).Use(limit) }, false},
		"after a cache":          {func(app *fiber.App) { app.Use(cache.New(), limit) }, false},
		"under a prefix":         {func(app *fiber.App) { app.Use("/api", limit) }, false},
		"on one path":            {func(app *fiber.App) { app.All("/", limit) }, false},
		"wrapped":                {func(app *fiber.App) { app.Use(wrap(limit)) }, false},
	} {
		app := fiber.New()
		test.mount(app)
		if got := routesOf(app).LedBy(reflect.ValueOf(limit)); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestInspectionSeesParsedCookies(t *testing.T) {
	ctx, _ := get("Cookie: a=b").parse()
	before := inspect.CookiesParsed(&ctx.Request.Header)
	ctx.Request.Header.Cookie("a")
	if after := inspect.CookiesParsed(&ctx.Request.Header); before || !after {
		t.Errorf("CookiesParsed is %v before a cookie is read and %v after, want false and true", before, after)
	}
}

func TestInspectionFindsTheSocket(t *testing.T) {
	type wrapper struct{ net.Conn }
	conn, err := net.Dial("tcp", testserver.Listen(t).Addr().String())
	testserver.Must(t, err)
	defer conn.Close()
	pipe, _ := net.Pipe()
	for conn, want := range map[net.Conn]bool{conn: true, &wrapper{tls.Client(wrapper{conn}, nil)}: true, pipe: false, wrapper{}: false} {
		if got := inspect.Socket(conn) != nil; got != want {
			t.Errorf("a socket under a %T: got %v, want %v", conn, got, want)
		}
	}
}
