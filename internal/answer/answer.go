// Package answer writes the rate-limit headers, and the 429 and the 503.
package answer

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/count"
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
	count.Decision
}

// Summary returns the Decision as the app sees it.
func (d *Decision) Summary() core.Result {
	r := core.Result{
		Allowed:   !d.Stopped(),
		Limit:     int(d.Op.Max),
		Remaining: int(d.Result.Remaining),
		Window:    time.Duration(d.Op.Window) * time.Millisecond,
		Reset:     time.Duration(d.ResetIn()) * time.Millisecond,
		Degraded:  d.Err != nil,
	}
	if !r.Allowed {
		r.RetryAfter = time.Duration(d.retryAfter()) * time.Millisecond
	}
	return r
}

func (d *Decision) retryAfter() int64 {
	if fixed := d.Style.RetryAfter; fixed != 0 {
		return fixed.Milliseconds()
	}
	return d.Result.RetryIn
}

func (d *Decision) shows(set core.Headers) bool { return d.Style.Headers&set != 0 && d.HasFigures() }

// Writer writes the answer to one request after another.
type Writer struct {
	buf                           []byte
	limit, remaining, reset, wait number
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

// seconds rounds milliseconds up, to at least 1.
func seconds(ms int64) int64 { return max((ms+999)/1000, 1) }
