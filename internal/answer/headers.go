package answer

import (
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/count"
	"github.com/limiter/limiter/internal/text"
)

// names is one set of three headers. They are in fasthttp's own case, which
// SetCanonical takes on trust.
type names struct {
	set                     core.Headers
	limit, remaining, reset []byte
}

var (
	plainNames = names{core.RateLimitHeaders, []byte("Ratelimit-Limit"), []byte("Ratelimit-Remaining"), []byte("Ratelimit-Reset")}
	xNames     = names{core.XRateLimitHeaders, []byte("X-Ratelimit-Limit"), []byte("X-Ratelimit-Remaining"), []byte("X-Ratelimit-Reset")}
)

// Headers writes the headers of the limiters that counted a request, outermost first.
func (w *Writer) Headers(h *fasthttp.ResponseHeader, stack []Decision) {
	sets := setsOf(stack)
	if sets&core.RateLimitHeaders != 0 {
		w.writeThree(h, stack, &plainNames)
	}
	if sets&core.XRateLimitHeaders != 0 {
		w.writeThree(h, stack, &xNames)
	}
	if sets&core.IETFHeaders != 0 {
		w.writeList(h, policyName, stack, appendPolicy)
		w.writeList(h, statusName, stack, appendStatus)
	}
}

func setsOf(stack []Decision) (sets core.Headers) {
	for _, d := range stack {
		sets |= d.Style.Headers
	}
	return sets
}

// writeThree shows the limiter that refused, else the one with least remaining.
func (w *Writer) writeThree(h *fasthttp.ResponseHeader, stack []Decision, names *names) {
	var p *count.Part
	for _, d := range stack {
		switch shows := d.shows(names.set); {
		case !shows && d.Stopped():
			return // another limiter's figures would explain nothing
		case shows && (p == nil || d.Lead.Tighter(p)):
			p = d.Lead
		}
	}
	if p != nil {
		h.SetCanonical(names.limit, w.limit.of(p.Size()))
		h.SetCanonical(names.remaining, w.remaining.of(p.Result.Remaining))
		h.SetCanonical(names.reset, w.reset.of(seconds(p.ResetIn())))
	}
}

// HasFigures reports whether a response says how long to wait, or what its limit is.
func HasFigures(h *fasthttp.ResponseHeader) (has bool) {
	h.VisitAll(func(key, _ []byte) {
		name := text.String(key)
		has = has || startsWith(name, "Retry-After") || startsWith(name, "RateLimit") || startsWith(name, "X-RateLimit") || startsWith(name, "X-Rate-Limit")
	})
	return has
}

func startsWith(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}
