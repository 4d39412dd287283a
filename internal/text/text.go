// Package text has the byte helpers that each Fiber keeps in a package of its own.
package text

import "unsafe"

// String returns b as a string, without a copy. b must not change while it is in use.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Lower lowers the ASCII letters of b in place, as Fiber's routers do.
func Lower(b []byte) []byte {
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c + 'a' - 'A'
		}
	}
	return b
}

// Bytes returns s as bytes, without a copy. They must not be changed.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
