package clientaddr

import (
	"encoding/binary"
	"net/netip"
	"strings"
)

// syntax reads the last entry of a header's line. It works from the right, so
// that nothing a client wrote on the left can change how a proxy's entry is read.
type syntax func(line string) (addr netip.Addr, rest string, more bool)

func syntaxOf(header string) syntax {
	switch strings.ToLower(header) {
	case "forwarded":
		return lastForwardedElement
	case "cloudfront-viewer-address":
		return lastAddressWithPort
	}
	return lastAddress
}

func lastAddress(line string) (netip.Addr, string, bool) {
	if addr, before := trailingIPv4(line); addr.IsValid() {
		if rest, more := strings.CutSuffix(before, ","); more || before == "" {
			return addr, rest, more
		}
	}
	comma := strings.LastIndexByte(line, ',')
	return parseAddress(line[comma+1:]), line[:max(comma, 0)], comma >= 0
}

// trailingIPv4 reads the entry that most proxies write, much sooner than it can be
// cut out for netip. It accepts nothing that netip would not.
func trailingIPv4(line string) (addr netip.Addr, before string) {
	i := len(strings.TrimSuffix(line, "\r\n")) - 1
	var ip uint32
	for shift := 0; shift < 32; shift += 8 {
		last, field := i, uint32(0)
		for unit := uint32(1); i >= 0 && line[i]-'0' <= 9; i, unit = i-1, unit*10 {
			field += unit * uint32(line[i]-'0')
		}
		digits := last - i
		if digits == 0 || digits > 3 || field > 255 || digits > 1 && line[i+1] == '0' {
			return netip.Addr{}, ""
		}
		ip |= field << shift
		if shift < 24 {
			if i < 0 || line[i] != '.' {
				return netip.Addr{}, ""
			}
			i--
		}
	}
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], ip)
	return netip.AddrFrom4(b), strings.TrimSuffix(line[:i+1], " ")
}

// lastAddressWithPort reads CloudFront's form, in which even an IPv6 address is
// followed by a port, without brackets.
func lastAddressWithPort(line string) (netip.Addr, string, bool) {
	if colon := strings.LastIndexByte(line, ':'); colon > strings.LastIndexByte(line, ',') {
		line = line[:colon]
	}
	return lastAddress(line)
}

// lastForwardedElement reads RFC 7239, such as for="[2001:db8::1]:80";proto=https.
func lastForwardedElement(line string) (addr netip.Addr, rest string, more bool) {
	for {
		start := lastSeparator(line)
		name, value, _ := strings.Cut(line[start+1:], "=")
		if strings.EqualFold(strings.TrimSpace(name), "for") {
			addr = parseAddress(strings.Trim(strings.TrimSpace(value), `"`))
		}
		if start < 0 || line[start] == ',' {
			return addr, line[:max(start, 0)], start >= 0
		}
		line = line[:start]
	}
}

// lastSeparator returns the index of the last comma or semicolon outside quotes, or -1.
func lastSeparator(line string) int {
	quoted := false
	for i := len(line) - 1; i >= 0; i-- {
		switch c := line[i]; {
		case c == '"' && !quoted:
			quoted = true
		case c == '"': // an opening quote follows "=", and one inside follows a backslash
			quoted = i > 0 && line[i-1] == '\\'
		case !quoted && (c == ',' || c == ';'):
			return i
		}
	}
	return -1
}

// parseAddress reads an address with or without a port, brackets or a zone.
func parseAddress(s string) netip.Addr {
	s = strings.TrimSpace(s)
	if colon := strings.IndexByte(s, ':'); colon >= 0 {
		s = bareAddress(s, colon)
	}
	addr, _ := netip.ParseAddr(s)
	return addr.Unmap()
}

func bareAddress(s string, firstColon int) string {
	if inner, bracketed := strings.CutPrefix(s, "["); bracketed {
		s = inner[:max(strings.IndexByte(inner, ']'), 0)]
	} else if firstColon == strings.LastIndexByte(s, ':') {
		s = s[:firstColon]
	}
	s, _, _ = strings.Cut(s, "%")
	return s
}
