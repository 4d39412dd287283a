package web

import (
	"sync"

	"github.com/valyala/fasthttp"
)

// Router asks a second app, with the same routes as the real one, which of them
// matches a request. So the matching is Fiber's own.
type Router struct {
	once      sync.Once
	handler   fasthttp.RequestHandler
	templates []string
}

// FirstStatus is the status with which the second app answers for templates[0].
const FirstStatus = 1000

var scratch = sync.Pool{New: func() any { return new(fasthttp.RequestCtx) }}

// Match returns the template that matches, or "". build is called once.
func (r *Router) Match(method, path string, build func() (fasthttp.RequestHandler, []string)) string {
	r.once.Do(func() { r.handler, r.templates = build() })
	ctx := scratch.Get().(*fasthttp.RequestCtx)
	defer scratch.Put(ctx)
	ctx.Request.Header.SetMethod(method)
	ctx.URI().SetPath(path)
	r.handler(ctx)
	if i := ctx.Response.StatusCode() - FirstStatus; i >= 0 {
		return r.templates[i]
	}
	return ""
}
