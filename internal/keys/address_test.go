package keys

import (
	"net/netip"
	"testing"
)

func TestNetwork(t *testing.T) {
	for addr, want := range map[string]string{
		"192.0.2.1":           "192.0.2.1/32",
		"::ffff:192.0.2.1":    "192.0.2.1/32",
		"64:ff9b::192.0.2.1":  "192.0.2.1/32",
		"2002:c000:201::7":    "192.0.2.1/32",
		"64:ff9b:1::7":        "64:ff9b:1::7/128",
		"2001:db8:1:2:3:4::7": "2001:db8:1:2::/64",
	} {
		if got := networkOf(netip.MustParseAddr(addr), 64); got.String() != want {
			t.Errorf("%s counts as %v; want %s", addr, got, want)
		}
	}
}
