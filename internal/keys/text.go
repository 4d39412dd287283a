package keys

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
)

// Text returns what a key counts by, as people write it.
func Text(key []byte) string {
	if len(key) == 0 {
		return ""
	}
	switch tag, rest := key[0], key[1:]; tag {
	case tagAddress:
		return addressText(rest)
	case TagHeader, TagParam:
		_, value, _ := bytes.Cut(rest, []byte(":"))
		return string(value)
	case TagOrganization:
		organization, address := lastPart(rest)
		return string(organization) + " " + Text(address)
	case TagJoin:
		var parts []string
		for len(rest) > 0 {
			var part []byte
			rest, part = lastPart(rest)
			parts = append(parts, Text(part))
		}
		slices.Reverse(parts)
		return strings.Join(parts, " ")
	case TagUser, TagSession, TagAgent, tagCustom, TagRoute:
		return string(rest)
	}
	return string(key) // the app's own bytes
}

// lastPart undoes EndPart.
func lastPart(key []byte) (before, part []byte) {
	end := len(key) - 4
	if end < 0 || int64(binary.BigEndian.Uint32(key[end:])) > int64(end) {
		return nil, key
	}
	start := end - int(binary.BigEndian.Uint32(key[end:]))
	return key[:start], key[start:end]
}

func addressText(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	if addr, ok := netip.AddrFromSlice(b[1:]); ok && b[0] == 0 {
		return addr.String()
	}
	var network [16]byte
	copy(network[:], b[1:])
	return netip.PrefixFrom(netip.AddrFrom16(network), int(b[0])).String()
}
