package answer

import (
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/text"
)

var (
	retryName        = []byte(fasthttp.HeaderRetryAfter)
	cacheControlName = []byte(fasthttp.HeaderCacheControl)
	exposeName       = []byte(fasthttp.HeaderAccessControlExposeHeaders)
	noStore          = []byte("no-store")
	jsonType         = []byte("application/json")

	unavailableBody = BodyOf(UnavailableMessage, core.CodeUnavailable)
)

// UnavailableMessage is the text of the 503.
const UnavailableMessage = "Service Unavailable"

// Refuse sets the status and the headers for d, which stopped the request.
func (w *Writer) Refuse(h *fasthttp.ResponseHeader, d Decision, stack []Decision) {
	earlier := inspect(h)
	if earlier.cacheRules {
		for _, name := range cacheRules {
			h.Del(name)
		}
	}
	if earlier.allowsOrigin {
		w.expose(h, earlier.exposed, setsOf(stack))
	}
	h.SetStatusCode(fasthttp.StatusTooManyRequests)
	if d.Outcome == core.Unavailable {
		h.SetStatusCode(fasthttp.StatusServiceUnavailable)
	}
	h.SetCanonical(cacheControlName, noStore)
	if !d.Style.HidesRetryAfter {
		h.SetCanonical(retryName, w.wait.of(seconds(d.retryAfter())))
	}
	w.Headers(h, stack)
}

// Body writes the JSON body for d.
func (w *Writer) Body(response *fasthttp.Response, d Decision) {
	start := d.Style.Body
	if d.Outcome == core.Unavailable {
		start = unavailableBody
	}
	w.buf = append(w.buf[:0], start...)
	w.buf = append(w.buf, w.wait.of(seconds(d.retryAfter()))...)
	w.buf = append(w.buf, '}')
	response.Header.SetContentTypeBytes(jsonType)
	response.SetBody(w.buf)
}

// cacheRules are the headers that a shared cache may obey before Cache-Control.
var cacheRules = []string{"Expires", "X-Accel-Expires", "Surrogate-Control", "CDN-Cache-Control", "Cloudflare-CDN-Cache-Control"}

// earlierHeaders is what the middleware in front has set.
type earlierHeaders struct {
	cacheRules, allowsOrigin bool
	exposed                  []byte
}

// inspect makes one pass, which is quicker than to look up each name.
func inspect(h *fasthttp.ResponseHeader) (earlier earlierHeaders) {
	h.VisitAll(func(key, value []byte) {
		switch name := text.String(key); name {
		case fasthttp.HeaderContentType:
		case fasthttp.HeaderAccessControlAllowOrigin:
			earlier.allowsOrigin = true
		case fasthttp.HeaderAccessControlExposeHeaders:
			earlier.exposed = value
		default:
			for _, rule := range cacheRules {
				earlier.cacheRules = earlier.cacheRules || len(rule) == len(name) && strings.EqualFold(rule, name)
			}
		}
	})
	return earlier
}

var exposed = []struct {
	set   core.Headers
	names string
}{
	{core.RateLimitHeaders, ", RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset"},
	{core.XRateLimitHeaders, ", X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset"},
	{core.IETFHeaders, ", RateLimit-Policy, RateLimit"},
}

// expose lets a script from an allowed origin read our headers, beside the app's own.
func (w *Writer) expose(h *fasthttp.ResponseHeader, own []byte, sets core.Headers) {
	w.buf = append(w.buf[:0], own...)
	if len(w.buf) > 0 {
		w.buf = append(w.buf, ", "...)
	}
	w.buf = append(w.buf, retryName...)
	for _, e := range exposed {
		if sets&e.set != 0 {
			w.buf = append(w.buf, e.names...)
		}
	}
	h.SetCanonical(exposeName, w.buf)
}
