package answer

import (
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/text"
	"github.com/limiter/limiter/storage"
)

// names is one set of three headers. They are in fasthttp's own case, which
// SetCanonical takes on trust.
type names struct{ limit, remaining, reset []byte }

var (
	plainNames = names{[]byte("Ratelimit-Limit"), []byte("Ratelimit-Remaining"), []byte("Ratelimit-Reset")}
	xNames     = names{[]byte("X-Ratelimit-Limit"), []byte("X-Ratelimit-Remaining"), []byte("X-Ratelimit-Reset")}
)

// Headers writes the headers of the limiters that counted a request, outermost first.
// There must be at least one.
func (w *Writer) Headers(h *fasthttp.ResponseHeader, decisions []Styled) {
	if d := decisions[0]; len(decisions) == 1 && d.Style.Headers == core.RateLimitHeaders { // nothing to choose between
		if d.HasFigures() {
			w.writeThree(h, d.Lead, &plainNames)
		}
		return
	}
	sets := setsOf(decisions)
	if sets&core.RateLimitHeaders != 0 {
		w.writeThree(h, tightest(decisions, core.RateLimitHeaders), &plainNames)
	}
	if sets&core.XRateLimitHeaders != 0 {
		w.writeThree(h, tightest(decisions, core.XRateLimitHeaders), &xNames)
	}
	if sets&core.IETFHeaders != 0 {
		w.writeList(h, policyName, decisions, w.appendPolicy)
		w.writeList(h, statusName, decisions, w.appendStatus)
	}
}

func setsOf(decisions []Styled) (sets core.Headers) {
	for _, d := range decisions {
		sets |= d.Style.Headers
	}
	return sets
}

// tightest returns the limit that answers for a refusal, else the one with least remaining.
func tightest(decisions []Styled, set core.Headers) (shown *storage.Usage) {
	for i := len(decisions) - 1; i >= 0; i-- {
		d := decisions[i]
		switch shows := d.shows(set); {
		case d.Stopped() && shows:
			return d.Lead
		case d.Stopped():
			return nil // another limiter's figures would explain nothing
		case shows && (shown == nil || !counting.Tighter(shown, d.Lead)):
			shown = d.Lead
		}
	}
	return shown
}

func (w *Writer) writeThree(h *fasthttp.ResponseHeader, u *storage.Usage, names *names) {
	if u == nil {
		return
	}
	h.SetCanonical(names.limit, w.limit.of(u.Size))
	h.SetCanonical(names.remaining, w.remaining.of(u.Remaining))
	h.SetCanonical(names.reset, w.reset.of(seconds(u.Wait)))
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
