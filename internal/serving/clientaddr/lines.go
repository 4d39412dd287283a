package clientaddr

import (
	"math/bits"
	"strings"
)

// lineFinder finds one header's lines in a raw header block, in any case.
//
// Such a line begins with "\n", the name and ":". That text holds stride pairs of
// neighbouring bytes, so to read one pair in each stride is enough to meet it.
type lineFinder struct {
	name   string
	stride int
	// offsets has, for the hash of a pair, a bit for each place in the text where it could be.
	offsets [256]uint32
}

func newLineFinder(name string) *lineFinder {
	f := &lineFinder{name: name, stride: min(len(name)+1, 32)}
	start := "\n" + name + ":"
	for i := range f.stride {
		f.offsets[pairAt(start, i)] |= 1 << i
	}
	return f
}

// pairAt hashes two bytes, and ignores the bit that gives a letter's case.
func pairAt(s string, i int) byte { return (s[i]|0x20)*13 + (s[i+1] | 0x20) }

// last returns the value in the header's last line, and what comes before that line.
func (f *lineFinder) last(raw string) (value, before string, found bool) {
	for i := len(raw) - 2; i >= 0; i -= f.stride {
		for offsets := f.offsets[pairAt(raw, i)]; offsets != 0; offsets &= offsets - 1 {
			newline := i - bits.TrailingZeros32(offsets)
			if newline >= 0 && raw[newline] == '\n' && f.begins(raw[newline+1:]) {
				return f.valueOf(raw[newline+1:]), raw[:newline+1], true
			}
		}
	}
	if f.begins(raw) { // the first line has no "\n" before it
		return f.valueOf(raw), "", true
	}
	return "", "", false
}

func (f *lineFinder) begins(raw string) bool {
	n := len(f.name)
	return len(raw) > n && raw[n] == ':' && (raw[:n] == f.name || strings.EqualFold(raw[:n], f.name))
}

// valueOf returns the value in the first line of raw, with any folded continuation.
func (f *lineFinder) valueOf(raw string) string {
	value := raw[len(f.name)+1:]
	for end := 0; ; {
		n := strings.IndexByte(value[end:], '\n')
		end += n + 1
		if n < 0 || end == len(value) {
			return value
		}
		if value[end] != ' ' && value[end] != '\t' {
			return value[:end]
		}
	}
}
