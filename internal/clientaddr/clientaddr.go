// Package clientaddr finds the address of a request's client.
package clientaddr

import (
	"bytes"
	"net"
	"net/netip"
	"strings"

	"github.com/gofiber/fiber/v2/utils"
	"github.com/valyala/fasthttp"
)

// Peer returns the socket's peer, or the zero Addr if it has no IP address.
func Peer(ctx *fasthttp.RequestCtx) netip.Addr {
	switch remote := ctx.RemoteAddr().(type) {
	case *net.TCPAddr:
		addr, _ := netip.AddrFromSlice(remote.IP)
		return addr.Unmap()
	case *net.UnixAddr:
		return netip.Addr{}
	default:
		return parseEntry([]byte(remote.String()))
	}
}

// Forwarded reads the named header of a request from a trusted peer.
//
// client is the rightmost entry that is not in trusted, or else peer. origin
// differs where peer only stands in: it is the zero Addr for an unreadable
// entry, and the first entry of a chain that is trusted throughout.
func Forwarded(h *fasthttp.RequestHeader, name string, peer netip.Addr, trusted Ranges) (client, origin netip.Addr) {
	client, origin = peer, peer
	first := true
	eachLine(h, name, func(line []byte) {
		for {
			comma := bytes.LastIndexByte(line, ',')
			addr := parseEntry(line[comma+1:])
			switch {
			case !addr.IsValid():
				client, origin = peer, addr
			case !trusted.Contains(addr):
				client, origin = addr, addr
			case comma >= 0:
				line = line[:comma]
				continue
			case first:
				origin = addr
			}
			first = false
			return
		}
	})
	return client, origin
}

// eachLine visits the values of a header in order. It reads the raw header
// block, because fasthttp mixes a chunked body's trailers, which pass proxies
// unchecked, into the parsed one.
func eachLine(h *fasthttp.RequestHeader, name string, visit func(value []byte)) {
	raw := h.RawHeaders()
	if len(raw) == 0 { // a request built in code
		for _, value := range h.PeekAll(name) {
			visit(value)
		}
		return
	}
	for len(raw) > 0 {
		end := lineEnd(raw)
		if n := len(name); end > n && raw[n] == ':' && utils.EqualFold(utils.UnsafeString(raw[:n]), name) {
			visit(raw[n+1 : end])
		}
		raw = raw[end:]
	}
}

// lineEnd returns the length of the first line, with any folded continuation.
func lineEnd(raw []byte) (end int) {
	for {
		n := bytes.IndexByte(raw[end:], '\n')
		if end += n + 1; n < 0 || end == len(raw) {
			return len(raw)
		}
		if raw[end] != ' ' && raw[end] != '\t' {
			return end
		}
	}
}

// parseEntry reads an address with or without a port, brackets or a zone.
func parseEntry(entry []byte) netip.Addr {
	s := utils.UnsafeString(bytes.TrimSpace(entry))
	if inner, ok := strings.CutPrefix(s, "["); ok {
		if s, _, ok = strings.Cut(inner, "]"); !ok {
			return netip.Addr{}
		}
	} else if colon := strings.IndexByte(s, ':'); colon >= 0 && colon == strings.LastIndexByte(s, ':') {
		s = s[:colon]
	}
	if zone := strings.IndexByte(s, '%'); zone >= 0 {
		s = s[:zone]
	}
	addr, _ := netip.ParseAddr(s)
	return addr.Unmap()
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
