package keyfunc

import (
	"bytes"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/serving/request"
)

var defaultCookies = []string{"better-auth.session_token", "__Secure-better-auth.session_token", "session_id"}

// Session is BySession.
func (by By[C]) Session(given []string) Func[C] {
	var names []string
	for _, name := range given {
		clean := strings.TrimSpace(name)
		if clean == "" || strings.ContainsAny(clean, "=;, ") {
			keys.Misuse(`BySession(%q): give one cookie's name in each string, such as "session_id"`, name)
		}
		names = append(names, clean)
	}
	if names == nil {
		names = defaultCookies
	}
	var encrypted report.Once
	return New(keys.SessionKind(names), func(c C, buf []byte) ([]byte, bool) {
		ctx := by.RequestCtx(c)
		start := len(buf) + 1
		key, decoy := appendSession(append(buf, keys.TagSession), &ctx.Request.Header, by.app(c).KeepsHeaderCase, names)
		if r := request.Of(ctx); r != nil && r.CookiesEncrypted && looksEncrypted(key[start:]) {
			encrypted.Warn(by.Log, "BySession runs before encryptcookie, which gives a session a new cookie each time it is saved, "+
				"so it counts by address. Mount encryptcookie first")
			return by.fallback(c, buf), true
		}
		if decoy {
			return by.fallback(c, buf), true
		}
		return key, len(key) > start
	})
}

// appendSession appends the first value that a cookie has under one of names.
// decoy says that a later one differs, so that we cannot tell which the app reads.
func appendSession(buf []byte, h *fasthttp.RequestHeader, keepsCase bool, names []string) (key []byte, decoy bool) {
	key = buf
	eachCookie(h, keepsCase, func(name, value string) {
		name = keys.TrimBlanks(name)
		if decoy || !slices.Contains(names, name) {
			return
		}
		end := len(key)
		key = keys.AppendSession(key, name, value)
		if first, later := key[len(buf):end], key[end:]; len(first) > 0 {
			decoy = len(later) > 0 && !bytes.Equal(first, later)
			key = key[:end]
		}
	})
	return key, decoy
}

// looksEncrypted tells encryptcookie's base64 from a cookie in its Except list.
func looksEncrypted(value []byte) bool {
	const shortest = 40 // a nonce and a tag
	return len(value) >= shortest && len(value)%4 == 0 && !bytes.ContainsRune(value, '.')
}
