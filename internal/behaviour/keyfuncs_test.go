package behaviour

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

const betterAuth = "Cookie: better-auth.session_token="

func byKey(key limiter.KeyFunc, app ...fiber.Config) server {
	return limited(limiter.Config{Max: 1, Key: key}, app...)
}

func byQuery(name string) limiter.KeyFunc {
	return limiter.ByFunc(func(c *fiber.Ctx) (string, bool) { return c.Query(name), c.Query(name) != "" })
}

func TestBySession(t *testing.T) {
	s := byKey(limiter.BySession())
	s.expect(t, "200 200 200", get(), get("Cookie: other=1"), get("Cookie: session_id="))
	s.expect(t, "200", get(betterAuth+"token.c2ln%3D"))
	for _, spelling := range []string{
		betterAuth + "%74oken.c2ln%3D", betterAuth + "token%2Ec2lo=", betterAuth + `"token.c2ln%3D"`, betterAuth + "\ttoken.c2ln",
		"Cookie: a=b;\tbetter-auth.session_token =token.x", "Cookie: a=b\r\ncookie: __Secure-better-auth.session_token=token.x",
		betterAuth + "token.x; __Secure-better-auth.session_token=token.y; session_id=",
	} {
		s.expect(t, "429", from("198.51.100.9", spelling))
	}
	s.expect(t, "200 429 200", get("Cookie: session_id=a.b"), get("Cookie: session_id=%61.b"), get("Cookie: session_id=a.c"))

	for _, layout := range []string{
		betterAuth + "token.x; __Secure-better-auth.session_token=decoy%d.x", "Cookie: session_id=%d; better-auth.session_token=token.x",
		betterAuth + "decoy%d.x; better-auth.session_token=token.x", betterAuth + "token.x\r\nCookie: session_id=%d",
	} {
		for _, peer := range []string{client, "unix"} {
			byKey(limiter.BySession()).expect(t, "200 429", from(peer, fmt.Sprintf(layout, 1)), from(peer, fmt.Sprintf(layout, 2), "User-Agent: b"))
		}
	}
	byKey(limiter.BySession(" sid ")).expect(t, "200 429 200 200", get("Cookie: sid=1"), get("Cookie: sid=1"), get("Cookie: session_id=1"))
}

type (
	userID   int32
	stringer struct{ id string }
	localKey struct{}
)

func (s *stringer) String() string { return s.id }

// withLocal sets a local to the value that the query parameter i picks.
func withLocal(key limiter.KeyFunc, values ...any) server {
	app := fiber.New()
	app.Use(func(c *fiber.Ctx) error {
		c.Locals(localKey{}, values[queryInt(c, "i")])
		return c.Next()
	}, limiter.New(limiter.Config{Max: 1, Key: key}), ok)
	return serve(app)
}

func local(i int, peer string) request { return request{peer, fmt.Sprint("GET /?i=", i)} }

func TestByUser(t *testing.T) {
	text := "42"
	same := []any{42, "42", userID(42), uint8(42), 42.0, float32(42), []byte("42"), [2]byte{'4', '2'}, &stringer{"42"}, &text}
	s := withLocal(limiter.ByUser(localKey{}), same...)
	s.expect(t, "200", local(0, client))
	for i := range same {
		s.expect(t, "429", local(i, "198.51.100.9"))
	}
	nobody := []any{nil, "", []byte{}, (*stringer)(nil), (*string)(nil)}
	for i := range nobody {
		withLocal(limiter.ByUser(localKey{}), nobody...).expect(t, "200 200", local(i, client))
	}

	logs := captureLog(t)
	s = withLocal(limiter.ByUser(localKey{}), struct{ Token string }{"hunter2"}, true)
	s.expect(t, "200 429 200", local(0, client), local(1, client), local(0, "198.51.100.9"))
	equal(t, logs.count("cannot be an ID"), 1)
	equal(t, logs.count("hunter2"), 0)
}

func TestByOrganizationIP(t *testing.T) {
	s := withLocal(limiter.ByOrganizationIP(localKey{}), "acme", "globex", nil, struct{}{})
	s.expect(t, "200 429 200 200", local(0, client), local(0, client), local(1, client), local(0, "198.51.100.9"))
	s.expect(t, "200 429 429", local(2, client), local(2, client), local(3, client))
	s.expect(t, "200 200", local(0, "unix"))
}

func TestByHeader(t *testing.T) {
	s := byKey(limiter.ByHeader(" x-api-key "))
	s.expect(t, "200 429 429 200 200 200", get("X-API-Key: a"), get("x-api-key:  a "), get("X-API-Key: a", "X-API-Key: decoy"), get("X-API-Key: b"), get())

	s = byKey(limiter.ByHeader("X-API-Key"), fiber.Config{DisableHeaderNormalizing: true})
	for i, name := range []string{"X-API-Key", "x-api-KEY"} {
		ctx, _ := get().parse()
		ctx.Request.Header.DisableNormalizing()
		ctx.Request.Header.Set(name, "a")
		s.handler(ctx)
		equal(t, ctx.Response.StatusCode(), []int{200, 429}[i])
	}
}

func TestByParam(t *testing.T) {
	for _, unescape := range []bool{false, true} {
		logs := captureLog(t)
		app := fiber.New(fiber.Config{UnescapePath: unescape})
		app.Get("/forms/:org?", limiter.New(limiter.Config{Max: 1, Key: limiter.ByParam(":Org")}), ok)
		app.Get("/files/*", limiter.New(limiter.Config{Max: 1, Key: limiter.ByParam("*")}), ok)
		app.Get("/wrong/:id", limiter.New(limiter.Config{Max: 1, Key: limiter.ByParam("org")}), ok)
		s := serve(app)
		s.expect(t, "200 429 200 200 200", at("GET /forms/acme"), at("GET /forms/%61cme"), at("GET /forms/%2561cme"), at("GET /forms"))
		s.expect(t, "200 429 200", at("GET /files/a/b"), at("GET /files/a%2Fb"), at("GET /files/a%"))
		s.expect(t, "200 429", at("GET /wrong/1"), at("GET /wrong/2"))
		equal(t, logs.count("no such parameter"), 1)
	}
}

func TestCombinedKeys(t *testing.T) {
	byKey(limiter.Join(byQuery("a"), byQuery("b"))).expect(t, "200 200 200 429 200 200",
		at("GET /?a=xy&b=z"), at("GET /?a=x&b=yz"), at("GET /?a=x&b=cyz"), at("GET /?a=xy&b=z"), at("GET /?a=x"))
	byKey(limiter.FirstOf(limiter.ByHeader("A"), limiter.ByHeader("B"), limiter.BySession(), byQuery("a"))).expect(t, "200 200 200 200 429 200 200",
		get("A: 1"), get("B: 1"), get("Cookie: session_id=1"), at("GET /?a=1"), get("A: 1", "B: 2"), get())
}

func TestKeyGeneratorCountsTheEmptyString(t *testing.T) {
	s := limited(limiter.Config{Max: 1, KeyGenerator: func(c *fiber.Ctx) string { return c.Get("K") }})
	s.expect(t, "200 429 200", get(), get(), get("K: a"))
}

func TestLongKeys(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		long := "K: " + strings.Repeat("k", 3000)
		s := limited(limiter.Config{Max: 1, Key: limiter.ByHeader("K"), Storage: store})
		s.expect(t, "200 200 429", get(long+"1"), get(long+"2"), get(long+"1"))
	})
}

func TestKeysTakeTurnsOnOneConnection(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		app := fiber.New()
		app.Use(limiter.New(limiter.Config{Max: 2, Storage: store, KeyGenerator: func(c *fiber.Ctx) string { return c.Get("K") }}), ok)
		ln := testserver.Listen(t)
		go listen(app, ln)
		conn, err := net.Dial("tcp", ln.Addr().String())
		testserver.Must(t, err)
		defer conn.Close()
		replies := bufio.NewReader(conn)
		for i, want := range []int{200, 200, 200, 200, 429, 429} {
			_, err := fmt.Fprintf(conn, "HEAD / HTTP/1.1\r\nHost: example.test\r\nK: key%d\r\n\r\n", i%2)
			testserver.Must(t, err)
			resp, err := http.ReadResponse(replies, &http.Request{Method: "HEAD"})
			testserver.Must(t, err)
			equal(t, resp.StatusCode, want)
		}
	})
}

func TestSpellingsOfOneKey(t *testing.T) {
	const uuid, signed = "0b0e7c4e-7d0c-4d3c-9a55-3f1f7f1c2a1f", "token.k5Zr+T0yq8mWc3Vn7Lx1Hd9Pj4Sf6Gb2Ea0Ou5Ii8o"
	param := func(values ...string) (requests []request) {
		for _, value := range values {
			requests = append(requests, at("GET /"+value))
		}
		return requests
	}
	auth := func(value string) request { return at("GET /x", "Authorization: "+value) }
	cookie := func(value string) request { return at("GET /x", "Cookie: sid="+value) }
	for stored, test := range map[string]struct {
		by           limiter.KeyFunc
		same, others []request
	}{
		// Each is named by the key's bytes in the first release, so that its counts go on.
		"hauthorization:Bearer x":       {limiter.ByHeader("Authorization"), []request{auth("Bearer x"), auth("bearer  x"), auth("BEARER\tx")}, []request{auth("Bearer X")}},
		"hauthorization:Bearer k":       {limiter.ByHeader("Authorization"), []request{auth("Bearer:k"), auth("Bearer!k"), auth("Bearerxk"), auth("Bearer\xa0k")}, []request{auth("Bearerk")}},
		"hauthorization:Token k":        {limiter.ByHeader("Authorization"), []request{auth("Token k"), auth("Token=k")}, nil},
		"hauthorization:token_k":        {limiter.ByHeader("Authorization"), []request{auth("token_k")}, []request{auth("token-k")}},
		"hauthorization:Basic YTpiYw==": {limiter.ByHeader("Authorization"), []request{auth("Basic YTpiYw=="), auth("basic YTpiY/==")}, []request{auth("Basic YTpiYg==")}},
		"hauthorization:Basic YTpiY2Q=": {limiter.ByHeader("Authorization"), []request{auth("Basic YTpiY2Q="), auth("Basic YTpiY2T=")}, []request{auth("Basic YTpiY2U=")}},
		"hauthorization:ApiKey x":       {limiter.ByHeader("authorization"), []request{auth("ApiKey x"), auth("APIKEY x")}, nil},
		"hauthorization:rawKey":         {limiter.ByHeader("Authorization"), []request{auth("rawKey")}, []request{auth("rawkey")}},
		"pp:7":                          {limiter.ByParam("p"), param("7", "007", "+7", "%2B07"), param("-7", "70", "7a", "07a")},
		"pp:-7":                         {limiter.ByParam("p"), param("-7", "-007"), nil},
		"pp:0":                          {limiter.ByParam("p"), param("0", "-0", "000"), param("-")},
		"pp:" + uuid:                    {limiter.ByParam("p"), param(uuid, strings.ToUpper(uuid), "%7B"+uuid+"%7D", "urn:uuid:"+uuid), nil},
		"s" + signed + "o=": {limiter.BySession("sid"), []request{
			cookie(signed + "o%3D"), cookie(signed + "p="), cookie(`"` + signed + `q%3d"`), cookie("\t" + signed + "r="),
		}, []request{cookie("other" + signed + "o=")}},
	} {
		app, store := fiber.New(), memoryStore(t)
		asReleased := limiter.ByBytes(func(_ *fiber.Ctx, buf []byte) ([]byte, bool) { return append(buf, stored...), true })
		limited(limiter.Config{Name: "n", Max: 1, Key: asReleased, Storage: store}).expect(t, "200", get())
		app.Get("/:p", limiter.New(limiter.Config{Name: "n", Max: 1, Key: test.by, Storage: store}), ok)
		serve(app).expect(t, strings.Repeat("429 ", len(test.same)), test.same...)
		serve(app).expect(t, strings.Repeat("200 ", len(test.others)), test.others...)
	}
}

func TestByBytes(t *testing.T) {
	const other = "198.51.100.9"
	kept := []byte("/a and more")
	for name, own := range map[string]func(*fiber.Ctx, []byte) ([]byte, bool){
		"appends":     func(c *fiber.Ctx, buf []byte) ([]byte, bool) { return append(buf, c.Path()...), true },
		"fresh slice": func(c *fiber.Ctx, _ []byte) ([]byte, bool) { return []byte(c.Path()), true },
		"starts over": func(c *fiber.Ctx, buf []byte) ([]byte, bool) { return append(buf[:0], c.Path()...), true },
		"own memory":  func(c *fiber.Ctx, _ []byte) ([]byte, bool) { return append(kept[:0], c.Path()...), true },
	} {
		t.Run(name, func(t *testing.T) {
			byKey(limiter.ByBytes(own)).expect(t, "200 200 429", at("GET /a"), at("GET /b"), request{other, "GET /a"})
			byKey(limiter.Join(limiter.ByIP(), limiter.ByBytes(own))).expect(t, "200 200 200 429", at("GET /a"), at("GET /b"), request{other, "GET /a"}, at("GET /a"))
			equal(t, string(kept[2:]), " and more")
		})
	}
}

func TestByBytesKeepsTheBytesOfAKey(t *testing.T) {
	key := limiter.Join(limiter.ByIP(), limiter.ByBytes(limiter.ByHeader("K").AppendKey))
	l := mustLimiter(t, limiter.Config{Name: "n", Max: 3, Key: key})
	behind(l.Handler(), ok).expect(t, "200", get("K: k"))
	equal(t, standing(t, l, limiter.JoinKeys(clientKey, limiter.HeaderKey("K", "k"))), "2")
}
