package answer

import (
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
)

var (
	policyName = []byte("Ratelimit-Policy")
	statusName = []byte("Ratelimit")
)

// appendPolicy leaves out a window that is not whole seconds, which is all that w can hold.
func appendPolicy(b []byte, d *Decision) []byte {
	b = appendParam(b, 'q', d.Op.Max)
	if d.Op.Window%1000 == 0 {
		b = appendParam(b, 'w', d.Op.Window/1000)
	}
	return b
}

// appendStatus has the parameters of draft 11 (r, t) and of draft 12 (a, w). The
// draft wants a refusal's to agree with its Retry-After.
func appendStatus(b []byte, d *Decision) []byte {
	wait := seconds(d.ResetIn())
	if d.Stopped() {
		wait = seconds(d.retryAfter())
	}
	b = appendParam(b, 'r', d.Result.Remaining)
	b = appendParam(b, 't', wait)
	b = appendParam(b, 'a', d.Result.Remaining)
	return appendParam(b, 'w', wait)
}

func (w *Writer) writeList(h *fasthttp.ResponseHeader, name []byte, stack []*Decision, params func([]byte, *Decision) []byte) {
	b := w.buf[:0]
	for i, d := range stack {
		if !d.shows(core.IETFHeaders) {
			continue
		}
		if len(b) > 0 {
			b = append(b, ", "...)
		}
		b = appendQuoted(append(b, '"'), d.Style.Name)
		for _, outer := range stack[:i] {
			if outer.shows(core.IETFHeaders) && strings.EqualFold(outer.Style.Name, d.Style.Name) {
				b = strconv.AppendInt(append(b, "%-"...), int64(i+1), 10)
				break
			}
		}
		b = params(append(b, '"'), d)
	}
	w.buf = b
	if len(b) > 0 {
		h.SetCanonical(name, b)
	}
}

// appendQuoted writes the inside of a structured-field string. What that cannot
// hold is percent-encoded, as % itself is, so that no name ends in the "%-2"
// that tells equal names apart.
func appendQuoted(b []byte, s string) []byte {
	const digits = "0123456789ABCDEF"
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c < ' ' || c > '~' || c == '%':
			b = append(b, '%', digits[c>>4], digits[c&15])
		default:
			b = append(b, c)
		}
	}
	return b
}

func appendParam(b []byte, name byte, n int64) []byte {
	const largest = 999_999_999_999_999 // of a structured field's integers
	return strconv.AppendInt(append(b, ';', name, '='), min(n, largest), 10)
}
