// Package request has what the limiters on one request share.
package request

import (
	"bytes"
	"net/netip"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/serving/answer"
	"github.com/limiter/limiter/internal/serving/clientaddr"
	"github.com/limiter/limiter/internal/serving/web"
)

// maxPooledBuffer keeps one huge key from pinning its memory.
const maxPooledBuffer = 16 << 10

// Request lasts from its first limiter until its response is written, so
// that an ErrorHandler can read it and a re-routed request counts once.
//
// The outermost limiter writes the headers for all of them as it returns, so
// that they survive proxy.Do and are not stored by a cache on the way.
type Request struct {
	Ctx *fasthttp.RequestCtx
	App *web.App
	// Decisions are outermost first. Those past the length are for reuse.
	Decisions []answer.Styled
	Writer    answer.Writer
	// Buf is scratch space for a key or a path.
	Buf []byte
	// Asking lists the limiters whose callbacks are running.
	Asking []*answer.Style
	// Shown says that the response has the current figures.
	Shown bool
	// Unsettled says that a Decision may have its cost changed.
	Unsettled bool
	// CookiesEncrypted says that Fiber's encryptcookie has yet to run.
	CookiesEncrypted bool

	depth int // limiters that have not returned

	// failed says that the last pass ended in an error or a 404. It is set only where there is no server: see comeBack.
	failed                   bool
	failedTarget, failedPath []byte

	clientKnown bool
	peer        netip.Addr
	client      web.Client
}

type userValueKey struct{}

var pool = sync.Pool{New: func() any { return &Request{Buf: make([]byte, 0, 256)} }}

// Of returns nil unless ctx has been through Enter or Open.
func Of(ctx *fasthttp.RequestCtx) *Request {
	r, _ := ctx.UserValue(userValueKey{}).(*Request)
	return r
}

// Enter notes that a request passes through a limiter, which must SetApp and then Leave.
func Enter(ctx *fasthttp.RequestCtx) *Request {
	r, known := ctx.UserValue(userValueKey{}).(*Request)
	if !known {
		r = pool.Get().(*Request)
		r.Ctx = ctx
		ctx.SetUserValue(userValueKey{}, r)
	} else if r.depth == 0 && len(r.Decisions) > 0 {
		r.comeBack()
	}
	r.depth++
	return r
}

// Open returns the Request for a call that is not on the request's way through a limiter.
func Open(ctx *fasthttp.RequestCtx, app *web.App) *Request {
	r := Of(ctx)
	if r == nil {
		r = Enter(ctx)
		r.depth--
	}
	r.SetApp(app)
	return r
}

// SetApp says which app is serving the request.
func (r *Request) SetApp(app *web.App) {
	if r.App != app {
		r.App, r.clientKnown = app, false
	}
}

// comeBack tells a request that has been re-routed from a new one. A server resets
// user values between requests, but code that calls app.Handler may not. There it is the
// same request if it failed, and has since been given another path under the same target.
func (r *Request) comeBack() {
	r.Shown = false
	if r.Ctx.ConnRequestNum() > 0 {
		return
	}
	rerouted := r.failed && bytes.Equal(r.Ctx.RequestURI(), r.failedTarget) && !bytes.Equal(r.Ctx.URI().PathOriginal(), r.failedPath)
	if !rerouted {
		r.forget()
	}
}

// Leave follows Enter. err is the handler's, and statusOf tells the status that it will get.
func (r *Request) Leave(err error, statusOf func(error) int) {
	r.depth--
	if r.depth > 0 {
		return
	}
	h := &r.Ctx.Response.Header
	status := h.StatusCode()
	if err != nil {
		status = statusOf(err)
	}
	r.failed = r.Ctx.ConnRequestNum() == 0 && (err != nil || status == fasthttp.StatusNotFound)
	if r.failed {
		r.failedTarget = append(r.failedTarget[:0], r.Ctx.RequestURI()...)
		r.failedPath = append(r.failedPath[:0], r.Ctx.URI().PathOriginal()...)
	}
	if len(r.Decisions) == 0 {
		r.clientKnown = false // without a Decision, Enter does not look for a new request
		return
	}
	if r.Unsettled {
		r.refresh()
	}
	if !r.Shown && (status != fasthttp.StatusTooManyRequests || !r.refusedByAnother()) {
		r.Writer.Headers(h, r.Decisions)
	}
}

// refusedByAnother reports whether a 429 is an upstream's or a handler's, with
// figures of its own. Those stay.
func (r *Request) refusedByAnother() bool {
	return !r.Last().Stopped() && answer.HasFigures(&r.Ctx.Response.Header)
}

// Close is called by fasthttp when the response has been written.
func (r *Request) Close() error {
	// A handler that resets its request closes the Request early. That one is not reused.
	if r.depth == 0 && r.Ctx != nil {
		r.forget()
		r.Ctx = nil
		if cap(r.Buf) <= maxPooledBuffer {
			pool.Put(r)
		}
	}
	return nil
}

func (r *Request) forget() {
	r.Decisions, r.Asking = r.Decisions[:0], r.Asking[:0]
	r.Shown, r.Unsettled, r.clientKnown = false, false, false
}

// Client returns where the request comes from.
func (r *Request) Client() web.Client {
	peer := clientaddr.Peer(r.Ctx)
	if r.App.Header == "" {
		return web.Client{Addr: peer}
	}
	if !r.clientKnown || r.peer != peer {
		r.client = r.App.ClientOf(r.Ctx, peer)
		r.peer, r.clientKnown = peer, r.depth > 0
	}
	return r.client
}

// Serving reports whether a limiter is at work on the request. r may be nil.
func (r *Request) Serving() bool { return r != nil && r.depth > 0 }
