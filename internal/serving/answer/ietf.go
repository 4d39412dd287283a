package answer

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
)

var (
	policyName = []byte("Ratelimit-Policy")
	statusName = []byte("Ratelimit")
)

// appendPolicy leaves out a window that is not whole seconds, which is all that w can hold.
func (w *Writer) appendPolicy(b []byte, d Styled, u *storage.Usage) []byte {
	b = appendParam(b, 'q', &w.limit, u.Size)
	if u.Limit.Algorithm == storage.InFlight {
		return append(b, `;qu="concurrent-requests"`...)
	}
	if window := u.Limit.Length(d.Op.At); window%second == 0 {
		b = appendParam(b, 'w', &w.window, window/second)
	}
	return b
}

// appendStatus has the parameters of draft 11 (r, t) and of draft 12 (a, w). The
// draft wants a refusal's to agree with its Retry-After.
func (w *Writer) appendStatus(b []byte, d Styled, u *storage.Usage) []byte {
	wait := seconds(u.Wait)
	if !u.Fits {
		wait = seconds(d.RetryAfter(u))
	}
	b = appendParam(b, 'r', &w.remaining, u.Remaining)
	b = appendParam(b, 't', &w.reset, wait)
	b = appendParam(b, 'a', &w.remaining, u.Remaining)
	return appendParam(b, 'w', &w.reset, wait)
}

// writeList writes an item for each limit.
func (w *Writer) writeList(h *fasthttp.ResponseHeader, header []byte, decisions []Styled, params func([]byte, Styled, *storage.Usage) []byte) {
	b := w.buf[:0]
	w.itemNames = w.itemNames[:0]
	for _, d := range decisions {
		if !d.shows(core.IETFHeaders) {
			continue
		}
		for i := range d.Result.Usages {
			u := &d.Result.Usages[i]
			b = params(w.appendName(b, d, u), d, u)
		}
	}
	w.buf = b
	if len(b) > 0 {
		h.SetCanonical(header, b)
	}
}

// appendName starts an item. Names must differ, in any case.
func (w *Writer) appendName(b []byte, d Styled, u *storage.Usage) []byte {
	if len(b) > 0 {
		b = append(b, ", "...)
	}
	b = append(b, '"')
	start := len(b)
	if d.Together && u.Limit.Name != "" { // so that a refusal says which limiter it is from
		b = append(appendQuoted(b, d.Limiter.Name), '/')
	}
	b = appendQuoted(b, d.NameOf(u))
	name := b[start:]
	if slices.ContainsFunc(w.itemNames, func(earlier []byte) bool { return bytes.EqualFold(earlier, name) }) {
		b = strconv.AppendInt(append(b, "%-"...), int64(len(w.itemNames)+1), 10)
	}
	w.itemNames = append(w.itemNames, name)
	return append(b, '"')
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

func appendParam(b []byte, name byte, last *number, n int64) []byte {
	const largest = 999_999_999_999_999 // of a structured field's integers
	return append(append(b, ';', name, '='), last.of(min(n, largest))...)
}
