package keys

import (
	"bytes"
	"strings"
)

const signatureLength = 44

// AppendSession writes a cookie's value. Better Auth strips quotes, decodes and
// splits at the last dot, and one signature has four valid spellings.
func AppendSession(buf []byte, name, value string) []byte {
	start := len(buf)
	buf = appendDecoded(buf, strings.TrimPrefix(TrimBlanks(value), `"`))
	dot := bytes.LastIndexByte(buf[start:], '.')
	signature := bytes.TrimSuffix(buf[start+dot+1:], []byte(`"`))
	switch {
	case strings.HasSuffix(name, ".session_token") && dot > 0:
		return buf[:start+dot]
	case strings.HasSuffix(name, ".session_token"):
		return buf
	case dot > 0 && len(signature) == signatureLength && signature[signatureLength-1] == '=':
		clearSpareBits(signature)
		return buf[:start+dot+1+signatureLength]
	}
	return appendDecoded(buf[:start], value)
}

// TrimBlanks drops what a JavaScript server trims from a cookie. It reads
// headers as Latin-1, so the byte 0xA0 is a blank.
func TrimBlanks(s string) string {
	blank := func(c byte) bool { return c <= ' ' || c == 0xa0 }
	for s != "" && blank(s[0]) {
		s = s[1:]
	}
	for s != "" && blank(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}
