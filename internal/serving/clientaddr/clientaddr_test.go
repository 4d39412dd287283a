package clientaddr

import (
	"bufio"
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

func FuzzLastAddressAgreesWithNetip(f *testing.F) {
	for _, line := range []string{
		" 1.2.3.4\r\n", "1.1.1.1, 255.0.10.200", "a,1.2.3.4", "1.2.3.256", "1.2.03.4", "01.2.3.4", "1001.2.3.4", "1.2.3.1004",
		"1.2.3", "1.2.3.4.5", ".2.3.4", "1..3.4", "::ffff:1.2.3.4", "::1.2.3.4", "x 1.2.3.4", "1.2.3.4:80", "1.2.3.4,", "",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		comma := strings.LastIndexByte(line, ',')
		want := parseAddress(line[comma+1:])
		if addr, rest, more := lastAddress(line); addr != want || rest != line[:max(comma, 0)] || more != (comma >= 0) {
			t.Fatalf("%q gave %v, %q, %v; want %v", line, addr, rest, more, want)
		}
	})
}
