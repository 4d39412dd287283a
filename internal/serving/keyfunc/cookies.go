package keyfunc

import (
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/serving/inspect"
	"github.com/limiter/limiter/internal/text"
)

// eachCookie visits a request's cookies without making fasthttp parse them.
// Once it has, it writes the header from what it parsed, and so changes or drops
// cookies such as {"theme":1} on their way through a proxy. Only its parser
// finds the header in any case, which an app with keepsCase needs.
func eachCookie(h *fasthttp.RequestHeader, keepsCase bool, visit func(name, value string)) {
	if inspect.CookiesParsed(h) || keepsCase {
		h.VisitAllCookie(func(name, value []byte) { visit(text.String(name), text.String(value)) })
		return
	}
	for _, line := range h.PeekAll(fasthttp.HeaderCookie) {
		for rest := text.String(line); rest != ""; {
			var pair string
			pair, rest = cutByte(rest, ';')
			name, value := cutByte(pair, '=')
			visit(name, unquote(strings.Trim(value, " ")))
		}
	}
}

// cutByte is a quicker strings.Cut.
func cutByte(s string, separator byte) (before, after string) {
	if i := strings.IndexByte(s, separator); i >= 0 {
		return s[:i], s[i+1:]
	}
	return s, ""
}

func unquote(value string) string {
	if n := len(value); n > 1 && value[0] == '"' && value[n-1] == '"' {
		return value[1 : n-1]
	}
	return value
}
