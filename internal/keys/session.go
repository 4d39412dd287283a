package limiter

import (
	"bytes"
	"slices"
	"strings"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"
)

// BySession counts by the session cookie of any of the given names: by default
// Better Auth's two and Fiber's "session_id". Better Auth's cookies, whose
// names end in ".session_token", count by their token, however it is spelled.
// A request with differing values under these names counts by address.
//
// An invented cookie is a new key. Use this behind a limit by address, or in
// front of routes that answer 401.
func BySession(names ...string) KeyFunc {
	if names = slices.Clone(names); len(names) == 0 {
		names = []string{"better-auth.session_token", "__Secure-better-auth.session_token", "session_id"}
	}
	for i, name := range names {
		if names[i] = strings.TrimSpace(name); names[i] == "" || strings.ContainsAny(names[i], "=;, ") {
			misuse(`BySession(%q): give one cookie's name in each string, such as "session_id"`, name)
		}
	}
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) {
		key, start, decoy := append(buf, kindSession), len(buf)+1, false
		c.Request().Header.VisitAllCookie(func(rawName, value []byte) {
			name := trimBlanks(utils.UnsafeString(rawName))
			if decoy || !slices.Contains(names, name) {
				return
			}
			end := len(key)
			key = appendSession(key, name, utils.UnsafeString(value))
			if end > start {
				decoy = len(key) > end && !bytes.Equal(key[start:end], key[end:])
				key = key[:end]
			}
		})
		if decoy {
			return fallbackKey(c, buf)
		}
		return key, len(key) > start
	}
}

func appendSession(buf []byte, name, value string) []byte {
	if !strings.HasSuffix(name, ".session_token") {
		return appendDecoded(buf, value)
	}
	// Better Auth strips quotes, decodes and splits at the last dot. The signature
	// after it has several valid spellings, and holds any closing quote.
	start := len(buf)
	buf = appendDecoded(buf, strings.TrimPrefix(trimBlanks(value), `"`))
	if dot := bytes.LastIndexByte(buf[start:], '.'); dot > 0 {
		return buf[:start+dot]
	}
	return buf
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
