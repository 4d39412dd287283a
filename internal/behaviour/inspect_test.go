package behaviour

import (
	"crypto/tls"
	"net"
	"reflect"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/cache"
	"github.com/gofiber/fiber/v2/middleware/cors"
	"github.com/gofiber/fiber/v2/middleware/encryptcookie"
	"github.com/gofiber/fiber/v2/middleware/idempotency"
	"github.com/gofiber/fiber/v2/middleware/recover"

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
			routes = append(routes, inspect.NewRoute(r.Method, r.Path, r.Handlers, false))
		}
		stacks = append(stacks, routes)
	}
	return stacks
}

func TestInspectionRecognisesMiddleware(t *testing.T) {
	limit := limiter.New()
	for want, handlers := range map[inspect.Middleware][]fiber.Handler{
		0:                     {next, limiter.New(), recover.New()},
		inspect.Cache:         {cache.New()},
		inspect.Idempotency:   {idempotency.New()},
		inspect.CORS:          {cors.New()},
		inspect.EncryptCookie: {encryptcookie.New(encryptcookie.Config{Key: strings.Repeat("A", 32)})},
		inspect.Timeout:       {withTimeout(next)},
	} {
		for i, handler := range handlers {
			app := fiber.New()
			app.Use(limit, handler)
			if got := routesOf(app).Behind(reflect.ValueOf(limit), want); want != 0 && got == nil {
				t.Errorf("handler %d on a route: the kind %b was not found", i, want)
			}
			if got := routesOf(app).Behind(reflect.ValueOf(limit), ^want); got != nil {
				t.Errorf("handler %d on a route: got a kind other than %b", i, want)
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

func TestInspectionFindsStoringMiddlewareInTheProgram(t *testing.T) {
	const want, unknown = inspect.Cache | inspect.Idempotency, ^inspect.Middleware(0)
	if got := inspect.Linked(); got&want != want || got == unknown {
		t.Errorf("got the kinds %b, want %b among them, and not every kind", got, want)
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
