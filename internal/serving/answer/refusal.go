package answer

import (
	"slices"
	"strconv"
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
	tooLargeBody    = []byte(`{"error":"` + TooLargeMessage + `","code":"` + core.CodeTooLarge + `"}`)
)

// The texts of the answers that Config.Message does not change.
const (
	UnavailableMessage = "Service Unavailable"
	TooLargeMessage    = "The request is too large for the rate limit"
)

// Refuse sets the status and the headers for d, which stopped the request.
func (w *Writer) Refuse(h *fasthttp.ResponseHeader, d Styled, decisions []Styled) {
	earlier := readEarlier(h)
	if earlier.cacheRules {
		for _, name := range cacheRules {
			h.Del(name)
		}
	}
	if earlier.allowsOrigin {
		h.SetCanonical(exposeName, w.exposing(earlier.exposed, setsOf(decisions)))
	}
	h.SetStatusCode(fasthttp.StatusTooManyRequests)
	if d.Outcome == core.Unavailable {
		h.SetStatusCode(fasthttp.StatusServiceUnavailable)
	}
	h.SetCanonical(cacheControlName, noStore)
	if !d.Style.HidesRetryAfter && !d.TooLargeFor(d.Lead) {
		h.SetCanonical(retryName, w.wait.of(seconds(d.retryAfter())))
	}
	w.Headers(h, decisions)
}

// Body writes the JSON body for d.
func (w *Writer) Body(response *fasthttp.Response, d Styled) {
	response.Header.SetContentTypeBytes(jsonType)
	if d.TooLargeFor(d.Lead) {
		response.SetBody(tooLargeBody)
		return
	}
	start, wait := &d.Style.Body, seconds(d.retryAfter())
	if d.Outcome == core.Unavailable {
		start = &unavailableBody
	}
	if w.body.start != start || w.body.wait != wait {
		w.body.set(start, wait)
	}
	response.SetBody(w.body.json)
}

// body is the last one written. In a flood, the next is the same.
type body struct {
	start *string
	wait  int64
	json  []byte
}

func (b *body) set(start *string, wait int64) {
	b.start, b.wait = start, wait
	b.json = append(b.json[:0], *start...)
	b.json = strconv.AppendInt(b.json, wait, 10)
	b.json = append(b.json, '}')
}

// cacheRules are the headers that a shared cache may obey before Cache-Control.
var cacheRules = []string{"Expires", "X-Accel-Expires", "Surrogate-Control", "CDN-Cache-Control", "Cloudflare-CDN-Cache-Control"}

// earlierHeaders is what the middleware in front has set.
type earlierHeaders struct {
	cacheRules, allowsOrigin bool
	exposed                  []byte
}

// readEarlier makes one pass, which is quicker than to look up each name.
func readEarlier(h *fasthttp.ResponseHeader) (earlier earlierHeaders) {
	h.VisitAll(func(name, value []byte) {
		switch string(name) {
		case fasthttp.HeaderContentType, fasthttp.HeaderVary:
		case fasthttp.HeaderAccessControlAllowOrigin:
			earlier.allowsOrigin = true
		case fasthttp.HeaderAccessControlExposeHeaders:
			earlier.exposed = value
		default:
			earlier.cacheRules = earlier.cacheRules || isCacheRule(text.String(name))
		}
	})
	return earlier
}

func isCacheRule(name string) bool {
	return slices.ContainsFunc(cacheRules, func(rule string) bool { return len(rule) == len(name) && strings.EqualFold(rule, name) })
}

// exposing returns the headers that a script from an allowed origin may read: the app's own, and ours.
func (w *Writer) exposing(own []byte, sets core.Headers) []byte {
	b := append(w.buf[:0], own...)
	if len(b) > 0 {
		b = append(b, ", "...)
	}
	b = append(b, fasthttp.HeaderRetryAfter...)
	if sets&core.RateLimitHeaders != 0 {
		b = append(b, ", RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset"...)
	}
	if sets&core.XRateLimitHeaders != 0 {
		b = append(b, ", X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset"...)
	}
	if sets&core.IETFHeaders != 0 {
		b = append(b, ", RateLimit-Policy, RateLimit"...)
	}
	w.buf = b
	return b
}
