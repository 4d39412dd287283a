package clientaddr

import (
	"net/netip"
	"strings"
)

// Ranges is a set of addresses.
type Ranges []netip.Prefix

// ParseRange reads an address or a CIDR range.
func ParseRange(s string) (netip.Prefix, error) {
	s = strings.TrimSpace(s)
	if !strings.Contains(s, "/") {
		addr, err := netip.ParseAddr(s)
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), err
	}
	p, err := netip.ParsePrefix(s)
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p, err
}

// Contains reports whether addr is in the set.
func (r Ranges) Contains(addr netip.Addr) bool {
	for _, p := range r {
		if p.Contains(addr) {
			return true
		}
	}
	return false
}

var carrierGrade = netip.MustParsePrefix("100.64.0.0/10")

// Internal reports whether a peer could well be a proxy: it has no address, or
// one that the internet does not route.
func Internal(peer netip.Addr) bool {
	return !peer.IsGlobalUnicast() || peer.IsPrivate() || carrierGrade.Contains(peer)
}
