package clientaddr

import (
	"bufio"
	"net/netip"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"
)

func TestForwarded(t *testing.T) {
	for _, test := range []struct{ header, lines, want string }{
		{"X-Forwarded-For", "X-Forwarded-For: 1.1.1.1, 192.0.2.1, 10.0.0.2", "192.0.2.1"},
		{"X-Forwarded-For", "X-Forwarded-For: 192.0.2.1\r\nAccept: */*\r\nx-forwarded-for: 10.0.0.2", "192.0.2.1"},
		{"X-Forwarded-For", "X-Forwarded-For: 10.0.0.9, 10.0.0.2", "10.0.0.9"},
		{"X-Forwarded-For", "X-Forwarded-For: [2001:db8::1]:443", "2001:db8::1"},
		{"X-Forwarded-For", "X-Forwarded-For: 192.0.2.1, unknown", "invalid IP"},
		{"Forwarded", `Forwarded: for="1.1.1.1, for=192.0.2.1;note="a,b"`, "192.0.2.1"},
		{"CloudFront-Viewer-Address", "CloudFront-Viewer-Address: 2001:db8::1:5012", "2001:db8::1"},
	} {
		var h fasthttp.RequestHeader
		if err := h.Read(bufio.NewReader(strings.NewReader("GET / HTTP/1.1\r\nHost: app\r\n" + test.lines + "\r\n\r\n"))); err != nil {
			t.Fatal(err)
		}
		trust := NewTrust(test.header, []string{"10.0.0.0/8"})
		if got, found := trust.Forwarded(&h); !found || got.String() != test.want {
			t.Errorf("%q gave %v, %v; want %s", test.lines, got, found, test.want)
		}
	}
}

func TestNetwork(t *testing.T) {
	for addr, want := range map[string]string{
		"192.0.2.1":           "192.0.2.1/32",
		"::ffff:192.0.2.1":    "192.0.2.1/32",
		"64:ff9b::192.0.2.1":  "192.0.2.1/32",
		"2002:c000:201::7":    "192.0.2.1/32",
		"64:ff9b:1::7":        "64:ff9b:1::7/128",
		"2001:db8:1:2:3:4::7": "2001:db8:1:2::/64",
	} {
		if got := Network(netip.MustParseAddr(addr), 64); got.String() != want {
			t.Errorf("%s counts as %v; want %s", addr, got, want)
		}
	}
}
