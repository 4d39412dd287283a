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

var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

// Network returns the addresses that count as one client with addr: an IPv4
// address alone, even where IPv6 carries it, and otherwise a prefix of v6Bits.
func Network(addr netip.Addr, v6Bits int) netip.Prefix {
	if addr.Is6() {
		switch b := addr.As16(); {
		case addr.Is4In6() || nat64.Contains(addr):
			addr = netip.AddrFrom4([4]byte(b[12:]))
		case sixToFour.Contains(addr):
			addr = netip.AddrFrom4([4]byte(b[2:]))
		case localNAT64.Contains(addr): // the operator chooses where the IPv4 address lies
			return netip.PrefixFrom(addr, 128)
		default:
			return netip.PrefixFrom(addr, v6Bits).Masked()
		}
	}
	return netip.PrefixFrom(addr, 32)
}

var carrierGrade = netip.MustParsePrefix("100.64.0.0/10")

// Internal reports whether a peer could well be a proxy: it has no address, or
// one that the internet does not route.
func Internal(peer netip.Addr) bool {
	return !peer.IsGlobalUnicast() || peer.IsPrivate() || carrierGrade.Contains(peer)
}
