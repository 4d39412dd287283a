package inspect

import (
	"strings"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/text"
)

// Endpoint is a route that is not middleware.
type Endpoint struct{ Method, Template string }

// FirstStatus is the status with which a twin answers for its first endpoint.
const FirstStatus = 1000

// Router finds the endpoint that a request will reach. It asks a twin of the app,
// so the matching is Fiber's own. Fiber tries routes one by one, so there is a twin
// for each fixed start of a template, with only the routes that could match there.
type Router struct {
	twins   map[string]func() twin // by fixed start; each is built when it is first needed
	longest int                    // of the fixed starts
}

type twin struct {
	handler   fasthttp.RequestHandler
	endpoints []Endpoint
}

// NewRouter returns a Router. build returns an app that answers a request for its
// i'th endpoint with FirstStatus + i, and any other with a lower status.
func NewRouter(all []Endpoint, build func([]Endpoint) fasthttp.RequestHandler) *Router {
	r := &Router{twins: map[string]func() twin{}}
	starts := make([]string, len(all))
	for i, e := range all {
		start := fixedStart(e.Template)
		starts[i] = start
		r.longest = max(r.longest, len(start))
		r.twins[start] = sync.OnceValue(func() twin {
			var some []Endpoint
			for k := range all {
				if strings.HasPrefix(start, starts[k]) {
					some = append(some, all[k])
				}
			}
			return twin{build(some), some}
		})
	}
	return r
}

// fixedStart returns the whole segments before a template's first parameter, in lower case.
func fixedStart(template string) string {
	if i := strings.IndexAny(template, notLiteral); i >= 0 {
		template = template[:max(strings.LastIndexByte(template[:i], '/'), 0)]
	}
	return string(text.Lower([]byte(strings.TrimRight(template, "/"))))
}

type question struct {
	ctx  fasthttp.RequestCtx
	path []byte
}

var questions = sync.Pool{New: func() any { return new(question) }}

// Match returns the template that matches, or "".
func (r *Router) Match(method, path string) string {
	q := questions.Get().(*question)
	defer questions.Put(q)
	q.path = text.Lower(append(q.path[:0], path[:min(len(path), r.longest+1)]...))
	t := r.twinFor(q.path)
	if t.handler == nil {
		return ""
	}
	q.ctx.Request.Header.SetMethod(method)
	q.ctx.URI().SetPath(path)
	t.handler(&q.ctx)
	if i := q.ctx.Response.StatusCode() - FirstStatus; i >= 0 {
		return t.endpoints[i].Template
	}
	return ""
}

// twinFor returns the twin of the longest fixed start that path has.
func (r *Router) twinFor(path []byte) twin {
	for end := min(len(path), r.longest); end >= 0; end-- {
		if end > 0 && end < len(path) && path[end] != '/' {
			continue
		}
		if get := r.twins[string(path[:end])]; get != nil {
			return get()
		}
	}
	return twin{}
}
