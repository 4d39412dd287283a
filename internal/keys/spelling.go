package keys

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/limiter/limiter/internal/text"
)

// A Spelling appends a value in its usual spelling, so that a client gains no
// second budget by writing it in another that the server also accepts.
type Spelling func(buf []byte, value string) []byte

func appendAsIs(buf []byte, value string) []byte { return append(buf, value...) }

// HeaderSpelling returns the Spelling of a header's values.
func HeaderSpelling(name string) Spelling {
	if strings.EqualFold(name, "Authorization") || strings.EqualFold(name, "Proxy-Authorization") {
		return appendCredentials
	}
	return appendAsIs
}

// Schemes that are not usually written with one capital.
var oddSchemes = []string{"ApiKey", "Api-Key", "AWS4-HMAC-SHA256", "DPoP", "JWT", "NTLM", "OAuth"}

// Schemes that an app may give to Fiber v2's keyauth, which takes any one byte between the scheme and the key.
var keySchemes = slices.Concat([]string{"Bearer", "Token"}, oddSchemes)

// appendUnspaced writes "Bearer:x" as "Bearer x", and a bare key as it is.
func appendUnspaced(buf []byte, value string) []byte {
	for _, scheme := range keySchemes {
		if rest, found := strings.CutPrefix(value, scheme); found && len(rest) > 1 {
			return append(append(append(buf, scheme...), ' '), rest[1:]...)
		}
	}
	return append(buf, value...)
}

// appendCredentials writes "bearer  x" as "Bearer x".
func appendCredentials(buf []byte, value string) []byte {
	value = strings.Trim(value, " \t")
	blank := strings.IndexAny(value, " \t")
	if blank < 0 {
		return appendUnspaced(buf, value)
	}
	start := len(buf)
	buf = append(buf, value[:blank]...)
	scheme := text.Lower(buf[start:])
	if 'a' <= scheme[0] && scheme[0] <= 'z' {
		scheme[0] -= 'a' - 'A'
	}
	for _, odd := range oddSchemes {
		if len(odd) == blank && strings.EqualFold(odd, value[:blank]) {
			copy(scheme, odd)
		}
	}
	buf = append(append(buf, ' '), strings.TrimLeft(value[blank:], " \t")...)
	if string(scheme) == "Basic" {
		clearSpareBits(buf[start+blank+1:])
	}
	return buf
}

const base64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// clearSpareBits gives padded base64 its usual last digit. Decoders ignore two of its bits for each =.
func clearSpareBits(encoded []byte) {
	digits := bytes.TrimRight(encoded, "=")
	if len(digits) == 0 {
		return
	}
	last, spare := &digits[len(digits)-1], 2*(len(encoded)-len(digits))
	if digit := strings.IndexByte(base64Digits, *last); digit >= 0 {
		*last = base64Digits[digit>>spare<<spare]
	}
}

// AppendParam writes a route parameter: a number without + or leading zeros, and
// a UUID in lower case.
func AppendParam(buf []byte, value string, decoded bool) []byte {
	start := len(buf)
	if decoded {
		buf = append(buf, value...)
	} else {
		buf = appendDecoded(buf, value)
	}
	if id, ok := uuidIn(buf[start:]); ok {
		return append(buf[:start], text.Lower(id)...)
	}
	digits, negative := bytes.CutPrefix(buf[start:], []byte("-"))
	if !negative {
		digits = bytes.TrimPrefix(digits, []byte("+"))
	}
	if len(digits) == 0 || bytes.ContainsFunc(digits, func(c rune) bool { return c < '0' || c > '9' }) {
		return buf
	}
	digits = bytes.TrimLeft(digits, "0")
	switch {
	case len(digits) == 0:
		return append(buf[:start], '0')
	case negative:
		start++
	}
	return append(buf[:start], digits...)
}

// uuidIn finds a UUID in the forms that parsers accept: bare, in braces or as a URN.
func uuidIn(b []byte) (id []byte, ok bool) {
	const length, urn = 36, "urn:uuid:"
	switch {
	case len(b) == length+2 && b[0] == '{' && b[length+1] == '}':
		b = b[1 : length+1]
	case len(b) == len(urn)+length && strings.EqualFold(text.String(b[:len(urn)]), urn):
		b = b[len(urn):]
	case len(b) != length:
		return nil, false
	}
	for i, c := range b {
		dash := i == 8 || i == 13 || i == 18 || i == 23
		if dash != (c == '-') || !dash && !isHex(c) {
			return nil, false
		}
	}
	return b, true
}

func isHex(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f' }

// appendDecoded undoes percent-encoding. Unlike url.PathUnescape it does not
// allocate, and leaves a stray % as it is.
func appendDecoded(buf []byte, s string) []byte {
	for {
		before, after, found := strings.Cut(s, "%")
		buf = append(buf, before...)
		switch {
		case !found:
			return buf
		case len(after) >= 2 && isHex(after[0]) && isHex(after[1]):
			buf, _ = hex.AppendDecode(buf, []byte{after[0], after[1]})
			s = after[2:]
		default:
			buf = append(buf, '%')
			s = after
		}
	}
}
