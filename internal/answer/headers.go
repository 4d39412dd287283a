package limiter

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/fasthttp"
)

// Headers is a set of rate-limit headers. Sets combine with |. Retry-After is
// on every refusal, whatever the set.
type Headers uint8

const (
	// RateLimitHeaders are RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset.
	RateLimitHeaders Headers = 1 << iota
	// XRateLimitHeaders are the same three with "X-" in front, as Fiber's own limiter sends.
	XRateLimitHeaders
	// IETFHeaders are RateLimit-Policy and RateLimit, with an item for each stacked limiter.
	IETFHeaders
	// NoHeaders sends none.
	NoHeaders
)

// The "code" in a JSON answer.
const (
	// CodeRateLimited comes with status 429.
	CodeRateLimited = "RATE_LIMITED"
	// CodeUnavailable comes with status 503, under [FailClosed].
	CodeUnavailable = "RATE_LIMIT_UNAVAILABLE"
)

// The names are in fasthttp's own case, which SetCanonical takes on trust.
var (
	plainNames = [3][]byte{[]byte("Ratelimit-Limit"), []byte("Ratelimit-Remaining"), []byte("Ratelimit-Reset")}
	xNames     = [3][]byte{[]byte("X-Ratelimit-Limit"), []byte("X-Ratelimit-Remaining"), []byte("X-Ratelimit-Reset")}
	policyName = []byte("Ratelimit-Policy")
	statusName = []byte("Ratelimit")
	retryName  = []byte(fiber.HeaderRetryAfter)

	unavailableBody = bodyStart("Service Unavailable", CodeUnavailable)
)

func bodyStart(message, code string) string {
	quoted, _ := json.Marshal(message) // a string cannot fail
	return fmt.Sprintf(`{"error":%s,"code":%q,"retryAfter":`, quoted, code)
}

func (l *Limiter) refuse(c *fiber.Ctx, x *exchange, d *decision) error {
	status, body := fiber.StatusTooManyRequests, l.body
	if d.HasFigures() {
		l.checkRefusedPeer(c)
	} else {
		status, body = fiber.StatusServiceUnavailable, unavailableBody
	}
	response := c.Response()
	response.SetStatusCode(status)
	x.writeHeaders(&response.Header)
	wait := x.numbers[3].of(seconds(d.retryAfter()))
	response.Header.SetCanonical(retryName, wait)
	if l.cfg.LimitReached != nil && d.HasFigures() {
		return l.cfg.LimitReached(c)
	}
	x.buf = append(append(append(x.buf[:0], body...), wait...), '}')
	response.Header.SetContentType(fiber.MIMEApplicationJSON)
	response.SetBody(x.buf)
	return nil
}

// seconds rounds milliseconds up, to at least 1.
func seconds(ms int64) int64 { return max((ms+999)/1000, 1) }

func (d *decision) retryAfter() int64 {
	if fixed := d.limiter.cfg.RetryAfter; fixed != 0 {
		return int64(fixed / time.Millisecond)
	}
	return d.Result.RetryIn
}

func (d *decision) shows(set Headers) bool { return d.limiter.cfg.Headers&set != 0 && d.HasFigures() }

func (x *exchange) writeHeaders(h *fasthttp.ResponseHeader) {
	var sets Headers
	for _, d := range x.decisions {
		sets |= d.limiter.cfg.Headers
	}
	if sets&RateLimitHeaders != 0 {
		x.writeThree(h, RateLimitHeaders, &plainNames)
	}
	if sets&XRateLimitHeaders != 0 {
		x.writeThree(h, XRateLimitHeaders, &xNames)
	}
	if sets&IETFHeaders != 0 {
		x.writeIETF(h)
	}
	x.written = true
}

// writeThree shows the limiter that refused, else the one with least remaining.
func (x *exchange) writeThree(h *fasthttp.ResponseHeader, set Headers, names *[3][]byte) {
	var shown *decision
	for _, d := range x.decisions {
		switch {
		case d.Stopped():
			if shown = d; !d.shows(set) {
				return // another limiter's figures would explain nothing
			}
		case !d.shows(set):
		case shown == nil || d.Result.Remaining < shown.Result.Remaining,
			d.Result.Remaining == shown.Result.Remaining && d.Result.ResetIn > shown.Result.ResetIn:
			shown = d
		}
	}
	if shown != nil {
		remaining := x.numbers[1].of(shown.Result.Remaining)
		h.SetCanonical(names[0], x.numbers[0].of(shown.Op.Max))
		h.SetCanonical(names[1], remaining)
		h.SetCanonical(names[2], x.numbers[2].of(seconds(shown.ResetIn())))
	}
}

// number remembers its digits: most of a response's numbers are the last one's.
type number struct {
	value  int64
	digits []byte
}

func (n *number) of(value int64) []byte {
	if value != n.value || n.digits == nil {
		n.value, n.digits = value, strconv.AppendInt(n.digits[:0], value, 10)
	}
	return n.digits
}

// writeIETF gives each item the parameters of draft 11 (r, t) and of draft 12 (a, w).
func (x *exchange) writeIETF(h *fasthttp.ResponseHeader) {
	x.writeList(h, policyName, func(b []byte, d *decision) []byte {
		return appendParam(appendParam(b, 'q', d.Op.Max), 'w', seconds(d.Op.Window))
	})
	x.writeList(h, statusName, func(b []byte, d *decision) []byte {
		left, wait := d.Result.Remaining, seconds(d.ResetIn())
		return appendParam(appendParam(appendParam(appendParam(b, 'r', left), 't', wait), 'a', left), 'w', wait)
	})
}

func (x *exchange) writeList(h *fasthttp.ResponseHeader, name []byte, params func([]byte, *decision) []byte) {
	b := x.buf[:0]
	for i, d := range x.decisions {
		if !d.shows(IETFHeaders) {
			continue
		}
		if len(b) > 0 {
			b = append(b, ", "...)
		}
		b = appendQuoted(append(b, '"'), d.limiter.counter.Name)
		for _, outer := range x.decisions[:i] {
			if outer.shows(IETFHeaders) && strings.EqualFold(outer.limiter.counter.Name, d.limiter.counter.Name) {
				b = strconv.AppendInt(append(b, "%-"...), int64(i+1), 10)
				break
			}
		}
		b = params(append(b, '"'), d)
	}
	if x.buf = b; len(b) > 0 {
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
