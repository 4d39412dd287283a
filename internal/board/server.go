package board

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/netip"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"
)

const (
	// lookupHeader carries what is typed, percent-encoded. A header keeps it out of
	// URLs, and unlike a body it reaches a handler that is mounted with app.Get.
	lookupHeader = "X-Limiter-Lookup"
	// orderHeader is on each order. A form on another site cannot send it.
	orderHeader = "X-Limiter-Order"
	maxTyped    = 2048
)

// Config is the front ends' Config, which documents it. C is Fiber's context.
type Config[C any] struct {
	Manage   func(C) bool
	Operator func(C) string
	Lookup   func(C, string) ([]Match, error)
	Logger   *slog.Logger
}

// Server answers the page's requests.
type Server[C any] struct {
	Config[C]
	Board     *Board
	Authorize func(C) bool
	ClientIP  func(C) netip.Addr
}

// Check returns the error for arguments of the front ends' New.
func Check(authorizes bool, configs int) error {
	switch {
	case !authorizes:
		return errors.New("dashboard: authorize is nil: give a function that says who may see the page")
	case configs > 1:
		return errors.New("dashboard: New takes one Config")
	}
	return nil
}

// Under reports whether path is mount or below it. In Fiber v2, app.Use("/limits")
// also catches "/limits-of-liability".
func Under(mount, path string) bool {
	mount = strings.TrimRight(mount, "/")
	return len(path) <= len(mount) || path[len(mount)] == '/'
}

// Serve answers a request, or returns the status of an error for the app to write.
func (s *Server[C]) Serve(c C, ctx *fasthttp.RequestCtx) (status int) {
	h := &ctx.Response.Header
	h.Set(fasthttp.HeaderCacheControl, "no-store")
	if !s.Authorize(c) {
		return fasthttp.StatusForbidden
	}
	h.Set(fasthttp.HeaderContentSecurityPolicy, policy)
	h.Set(fasthttp.HeaderXContentTypeOptions, "nosniff")
	switch {
	case ctx.IsPost() && s.Manage != nil:
		return s.serveOrder(c, ctx)
	case !ctx.IsGet() && !ctx.IsHead():
		return fasthttp.StatusMethodNotAllowed
	case ctx.QueryArgs().Has("lookup"):
		return s.serveLookup(c, ctx)
	case ctx.QueryArgs().Has("data"):
		s.locate(c)
		data := s.Board.snapshot()
		data.MayManage = s.Manage != nil && s.Manage(c)
		return reply(ctx, fasthttp.StatusOK, data)
	}
	h.SetContentType("text/html; charset=utf-8")
	ctx.SetBodyString(page)
	return fasthttp.StatusOK
}

// locate finds the limiters in the app's routes, which are complete by now.
func (s *Server[C]) locate(c C) {
	taps, _ := s.Board.listed()
	for _, t := range taps {
		if t.limiter != nil {
			t.limiter.Locate(c)
		}
	}
}

func (s *Server[C]) serveLookup(c C, ctx *fasthttp.RequestCtx) (status int) {
	if crossSite(&ctx.Request) {
		return fasthttp.StatusForbidden
	}
	typed, err := url.PathUnescape(header(&ctx.Request, lookupHeader))
	if err != nil {
		return fail(ctx, fasthttp.StatusBadRequest, errors.New("the text is not percent-encoded"))
	}
	typed = strings.TrimSpace(typed)
	matches, err := s.matchesFor(c, typed)
	if err != nil {
		return fail(ctx, fasthttp.StatusUnprocessableEntity, err)
	}
	return reply(ctx, fasthttp.StatusOK, s.Board.lookUp(context.Background(), typed, matches))
}

func (s *Server[C]) serveOrder(c C, ctx *fasthttp.RequestCtx) (status int) {
	if crossSite(&ctx.Request) || header(&ctx.Request, orderHeader) == "" || !s.Manage(c) {
		return fasthttp.StatusForbidden
	}
	var o order
	if json.Unmarshal(ctx.PostBody(), &o) != nil {
		return fail(ctx, fasthttp.StatusBadRequest, errors.New("the order is not valid JSON"))
	}
	if err := o.check(); err != nil {
		return fail(ctx, fasthttp.StatusBadRequest, err)
	}
	o.Text = strings.TrimSpace(o.Text)
	matches, err := s.matchesFor(c, o.Text)
	if err != nil {
		return fail(ctx, fasthttp.StatusUnprocessableEntity, err)
	}
	changes, err := s.Board.changesFor(&o, matches)
	if err != nil {
		return fail(ctx, fasthttp.StatusConflict, err)
	}
	if err := o.carryOut(context.Background(), changes, s.logFor(c)); err != nil {
		return fail(ctx, fasthttp.StatusServiceUnavailable, err)
	}
	return reply(ctx, fasthttp.StatusOK, struct{}{})
}

func (s *Server[C]) matchesFor(c C, typed string) ([]Match, error) {
	if typed == "" || len(typed) > maxTyped {
		return nil, errors.New("type an address, a user ID, an e-mail or an API key, of at most 2,048 characters")
	}
	s.locate(c)
	if s.Lookup == nil {
		return nil, nil
	}
	return s.Lookup(c, typed)
}

func (s *Server[C]) logFor(c C) *slog.Logger {
	log := cmp.Or(s.Logger, slog.Default()).With(slog.Any("client", s.ClientIP(c)))
	if s.Operator == nil {
		return log
	}
	return log.With(slog.String("operator", strings.Clone(s.Operator(c)))) // a Handler may keep it
}

// crossSite reports whether a browser sent the request for another site's page.
// The custom headers alone would not do in an app whose CORS settings allow them.
func crossSite(req *fasthttp.Request) bool {
	if site := header(req, "Sec-Fetch-Site"); site != "" {
		return site != "same-origin"
	}
	origin := header(req, fasthttp.HeaderOrigin)
	_, host, _ := strings.Cut(origin, "://")
	return origin != "" && !strings.EqualFold(host, string(req.Host()))
}

// header ignores case, also in an app that has DisableHeaderNormalizing.
func header(req *fasthttp.Request, name string) (value string) {
	req.Header.VisitAll(func(k, v []byte) {
		if strings.EqualFold(string(k), name) {
			value = string(v)
		}
	})
	return value
}

// fail writes the error itself: it may hold what was typed, which an app's
// ErrorHandler would log.
func fail(ctx *fasthttp.RequestCtx, code int, err error) (status int) {
	return reply(ctx, code, map[string]string{"problem": err.Error()})
}

func reply(ctx *fasthttp.RequestCtx, code int, data any) (status int) {
	ctx.SetStatusCode(code)
	ctx.SetContentType("application/json")
	_ = json.NewEncoder(ctx).Encode(data) // plain data, into memory
	return fasthttp.StatusOK
}
