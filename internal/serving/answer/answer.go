// Package answer writes the rate-limit headers, and the 429 and the 503.
package answer

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting"
)

// Style is how one limiter answers.
type Style struct {
	Headers core.Headers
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

// Styled is one limiter's Decision on a request, and how to show it.
type Styled struct {
	Style *Style
	*counting.Decision
}

func (d Styled) retryAfter() int64 { return d.RetryAfter(d.Lead) }

func (d Styled) shows(set core.Headers) bool { return d.Style.Headers&set != 0 && d.HasFigures() }

// Writer writes the answer to one request after another.
type Writer struct {
	buf       []byte
	itemNames [][]byte // in the list that is being written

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

// seconds rounds microseconds up, to at least 1.
func seconds(microseconds int64) int64 { return max((microseconds+second-1)/second, 1) }

const second = 1_000_000
