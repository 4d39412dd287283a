package board

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"reflect"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
)

const (
	// lookupHeader carries what is typed, percent-encoded. A header keeps it out of
	// URLs, and unlike a body it reaches a handler that is mounted with app.Get.
	lookupHeader = "X-Limiter-Lookup"
	// orderHeader is on each order. A form on another site cannot send it.
	orderHeader = "X-Limiter-Order"
	maxTyped    = 2048
)

// Server answers the page's requests. C is Fiber's context. The front ends document the fields.
type Server[C any] struct {
	Board     *Board
	Authorize func(C) bool
	Manage    func(C) bool
	Operator  func(C) string
	Lookup    func(C, string) ([]Match, error)
	ClientIP  func(C) netip.Addr
}

// matchLike is a front end's Match.
type matchLike interface {
	~struct {
		Limiter string
		Key     core.Key
		Limits  []core.Limit
	}
}

// LookupOf turns a front end's Lookup, which may be nil, into a Server's.
func LookupOf[C any, M matchLike](lookup func(C, string) ([]M, error)) func(C, string) ([]Match, error) {
	return func(c C, text string) (matches []Match, err error) {
		if lookup == nil {
			return nil, nil
		}
		found, err := lookup(c, text)
		for _, m := range found {
			matches = append(matches, Match(m))
		}
		return matches, err
	}
}

// Check returns the error for arguments of the front ends' New.
func Check(authorizes bool, configs int, store any) error {
	switch v := reflect.ValueOf(store); {
	case !authorizes:
		return errors.New("dashboard: authorize is nil: give a function that says who may see the page")
	case configs > 1:
		return errors.New("dashboard: New takes one Config")
	case v.Kind() == reflect.Pointer && v.IsNil():
		return fmt.Errorf("dashboard: Config.Storage is a nil %T: open the store first, or leave the field out", store)
	}
	return nil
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
	s.locate(c)
	switch {
	case ctx.IsPost() && s.Manage != nil:
		return s.serveOrder(c, ctx)
	case !ctx.IsGet() && !ctx.IsHead():
		return fasthttp.StatusMethodNotAllowed
	case ctx.QueryArgs().Has("lookup"):
		return s.serveLookup(c, ctx)
	case ctx.QueryArgs().Has("data"):
		data := s.Board.snapshot()
		data.MayManage = s.Manage != nil && s.Manage(c)
		return reply(ctx, fasthttp.StatusOK, data)
	case ctx.QueryArgs().Has("blocks"):
		return reply(ctx, fasthttp.StatusOK, s.Board.blocked())
	}
	h.SetContentType("text/html; charset=utf-8")
	ctx.SetBodyString(page)
	return fasthttp.StatusOK
}

// locate finds the limiters in the app's routes, which are complete by now.
func (s *Server[C]) locate(c C) {
	for _, e := range s.Board.entries() {
		if e.limiter != nil {
			e.limiter.Locate(c)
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
	q, err := s.queryOf(c, typed)
	if err == nil && q.text == "" {
		err = errNotTyped
	}
	if err != nil {
		return fail(ctx, fasthttp.StatusUnprocessableEntity, err)
	}
	return reply(ctx, fasthttp.StatusOK, s.Board.lookUp(q))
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
	q, err := s.queryOf(c, o.Text)
	if err != nil {
		return fail(ctx, fasthttp.StatusUnprocessableEntity, err)
	}
	records, err := s.Board.recordsOf(&o, q)
	if err != nil {
		return fail(ctx, fasthttp.StatusConflict, err) // the page tries for another instance
	}
	address := s.ClientIP(c)
	log, operator := s.Board.log().With(slog.Any("client", address)), ""
	if s.Operator != nil {
		operator = strings.Clone(strings.TrimSpace(s.Operator(c))) // it may point into the request
		log = log.With(slog.String("operator", operator))
	}
	o.sign(cmp.Or(operator, "an operator at "+address.String()), q)
	return reply(ctx, fasthttp.StatusOK, s.Board.carryOut(&o, records, q, log))
}

var errNotTyped = errors.New("type an address, a user ID, an e-mail, an API key or a key's hash, of at most 2,048 characters")

func (s *Server[C]) queryOf(c C, typed string) (q *query, err error) {
	q = &query{text: strings.TrimSpace(typed)}
	if len(q.text) > maxTyped {
		return nil, errNotTyped
	}
	if q.text != "" {
		q.matches, err = s.Lookup(c, q.text)
	}
	return q, err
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
