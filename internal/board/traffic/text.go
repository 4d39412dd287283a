package traffic

import "strings"

const maxText = 200

// text is a copy of a string, cut to maxText bytes. To set one allocates nothing.
type text struct {
	bytes  [maxText]byte
	length uint8
	cut    bool
}

// set joins parts.
func (t *text) set(parts ...string) {
	n, whole := 0, 0
	for _, part := range parts {
		n += copy(t.bytes[n:], part)
		whole += len(part)
	}
	t.length, t.cut = uint8(n), whole > n
}

func (t *text) String() string {
	kept := string(t.bytes[:t.length])
	if t.cut {
		return strings.ToValidUTF8(kept, "") + "…" // the cut may have split a character
	}
	return kept
}
