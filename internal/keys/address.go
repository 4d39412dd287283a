package keys

import "net/netip"

// V6Bits checks an optional prefix length.
func V6Bits(given []int) int {
	if len(given) == 0 {
		return DefaultV6Bits
	}
	if len(given) > 1 || given[0] < 1 || given[0] > 128 {
		Misuse("the IPv6 prefix length is %v: give one number from 1 to 128", given)
	}
	return given[0]
}

// AppendIPv4 appends the key of an IPv4 address.
func AppendIPv4(buf []byte, b [4]byte) []byte {
	return append(buf, tagAddress, 0, b[0], b[1], b[2], b[3])
}

// AppendAddress appends the key of addr, if it is valid.
func AppendAddress(buf []byte, addr netip.Addr, v6Bits int) ([]byte, bool) {
	if addr.Is4() {
		return AppendIPv4(buf, addr.As4()), true
	}
	if !addr.IsValid() {
		return buf, false
	}
	network := networkOf(addr, v6Bits)
	if network.Addr().Is4() {
		return AppendIPv4(buf, network.Addr().As4()), true
	}
	b := network.Addr().As16()
	return append(append(buf, tagAddress, byte(network.Bits())), b[:(network.Bits()+7)/8]...), true
}

var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

// networkOf returns the addresses that count as one client with addr: an IPv4
// address alone, even where IPv6 carries it, and otherwise a prefix of v6Bits.
func networkOf(addr netip.Addr, v6Bits int) netip.Prefix {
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
