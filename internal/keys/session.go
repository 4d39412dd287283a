package keys

import (
	"bytes"
	"slices"
	"strings"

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
			misuse(`BySession(%q): give one cookie's name in each string, such as "session_id"`, name)
		}
		names = append(names, clean)
	}
	if names == nil {
		names = defaultCookies
	}
	var encrypted report.Once
	return described(sessionKind(names), func(c C, buf []byte) ([]byte, bool) {
		ctx := by.Request(c)
		key, start, decoy := append(buf, kindSession), len(buf)+1, false
		eachCookie(&ctx.Request.Header, by.app(c).KeepsHeaderCase, func(name, value string) {
			name = trimBlanks(name)
			if decoy || !slices.Contains(names, name) {
				return
			}
			end := len(key)
			key = AppendSession(key, name, value)
			if end > start {
				decoy = len(key) > end && !bytes.Equal(key[start:end], key[end:])
				key = key[:end]
			}
		})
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

// looksEncrypted tells encryptcookie's base64 from a cookie in its Except list.
func looksEncrypted(value []byte) bool {
	const shortest = 40 // a nonce and a tag
	return len(value) >= shortest && len(value)%4 == 0 && !bytes.ContainsRune(value, '.')
}

const (
	base64Digits    = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	signatureLength = 44
)

// AppendSession writes a cookie's value. Better Auth strips quotes, decodes and
// splits at the last dot, and one signature has four valid spellings.
func AppendSession(buf []byte, name, value string) []byte {
	start := len(buf)
	buf = appendDecoded(buf, strings.TrimPrefix(trimBlanks(value), `"`))
	dot := bytes.LastIndexByte(buf[start:], '.')
	signature := bytes.TrimSuffix(buf[start+dot+1:], []byte(`"`))
	switch {
	case strings.HasSuffix(name, ".session_token") && dot > 0:
		return buf[:start+dot]
	case strings.HasSuffix(name, ".session_token"):
		return buf
	case dot > 0 && len(signature) == signatureLength && signature[signatureLength-1] == '=':
		last := &signature[signatureLength-2]
		if digit := strings.IndexByte(base64Digits, *last); digit >= 0 {
			*last = base64Digits[digit&^3] // its two low bits are spare
		}
		return buf[:start+dot+1+signatureLength]
	}
	return appendDecoded(buf[:start], value)
}

// trimBlanks drops what a JavaScript server trims from a cookie. It reads
// headers as Latin-1, so the byte 0xA0 is a blank.
func trimBlanks(s string) string {
	blank := func(c byte) bool { return c <= ' ' || c == 0xa0 }
	for s != "" && blank(s[0]) {
		s = s[1:]
	}
	for s != "" && blank(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}
