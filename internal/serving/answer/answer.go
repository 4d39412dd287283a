// Package answer writes the rate-limit headers, and the 429 and the 503.
package answer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/count"
)

// Style is how one limiter answers.
type Style struct {
	Name       string
	Headers    core.Headers
	RetryAfter time.Duration // fixed, or 0 for the true wait
	// HidesRetryAfter is Fiber v3's DisableHeaders.
	HidesRetryAfter bool
	// Body is a refusal's JSON, up to the number of seconds.
	Body string
}

// BodyOf returns a [Style.Body].
func BodyOf(message, code string) string {
	quoted, _ := json.Marshal(message) // a string cannot fail
	return fmt.Sprintf(`{"error":%s,"code":%q,"retryAfter":`, quoted, code)
}

// Decision is one limiter's count of a request, and how to show it.
type Decision struct {
	Style *Style
	*count.Decision
}

// Summarize writes the Decision as the app sees it. A Result is slow to return.
func (d Decision) Summarize(r *core.Result) {
	d.SummarizePart(r, d.Lead)
	r.Allowed, r.RetryAfter = true, 0
	if d.Stopped() {
		r.Allowed, r.RetryAfter = false, time.Duration(d.retryAfter())*time.Millisecond
	}
}

// SummarizePart writes the standing under one of the Decision's limits.
func (d Decision) SummarizePart(r *core.Result, p *count.Part) {
	r.Allowed, r.Name = p.Fits, d.nameOf(p)
	r.Limit, r.Remaining = int(p.Size()), int(p.Result.Remaining)
	r.Window = time.Duration(windowOf(p)) * time.Millisecond
	r.Reset, r.RetryAfter = time.Duration(p.ResetIn())*time.Millisecond, 0
	r.Blocked, r.Degraded = d.Blocked, d.Err != nil
	if !p.Fits {
		r.RetryAfter = cmp.Or(d.Style.RetryAfter, r.Reset)
	}
}

func (d Decision) nameOf(p *count.Part) string { return cmp.Or(p.Rule.Limit.Name, d.Style.Name) }

// windowOf returns the milliseconds in which a key can use its whole limit once.
func windowOf(p *count.Part) int64 {
	switch op := &p.Op; {
	case op.InFlight:
		return 0
	case op.Burst > 0:
		return (op.Burst*op.Window + op.Max - 1) / op.Max
	}
	return p.Op.Window
}

func (d Decision) retryAfter() int64 {
	if fixed := d.Style.RetryAfter; fixed != 0 {
		return fixed.Milliseconds()
	}
	return d.Lead.Result.RetryIn
}

func (d Decision) hasFigures() bool { return d.Lead.HasFigures() && d.Outcome != core.Unavailable }

func (d Decision) shows(set core.Headers) bool { return d.Style.Headers&set != 0 && d.hasFigures() }

// Writer writes the answer to one request after another.
type Writer struct {
	buf                                   []byte
	names                                 []string // of the items in a list
	limit, remaining, reset, wait, window number
	body                                  body
}

// number remembers its digits: most of a response's numbers are the last one's, or nearly.
type number struct {
	value  int64
	digits []byte
	space  [20]byte // an allocation this small could share a cache line with another core's
}

func (n *number) of(value int64) []byte {
	if value != n.value || n.digits == nil {
		n.set(value)
	}
	return n.digits
}

func (n *number) set(value int64) {
	if last := len(n.digits) - 1; last >= 0 && value == n.value-1 && n.digits[last] != '0' {
		n.digits[last]-- // a busy client's Remaining
	} else {
		n.digits = strconv.AppendInt(n.space[:0], value, 10)
	}
	n.value = value
}

// seconds rounds milliseconds up, to at least 1.
func seconds(ms int64) int64 { return max((ms+999)/1000, 1) }
