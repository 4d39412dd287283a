// Package clientaddr finds the address of a request's client.
package clientaddr

import (
	"net"
	"net/netip"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/text"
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
		return parseAddress(remote.String())
	}
}

// Trust says whose forwarded header an app believes.
type Trust struct {
	// Header is the forwarded header, or "" if the app reads none.
	Header string
	// Anyone is believed, and UnixSocket a peer that has no address.
	Anyone, UnixSocket bool

	lines   *lineFinder
	syntax  syntax
	proxies Ranges // believed as peers, and passed over in a chain
	wide    Ranges // believed as peers, but too wide to tell a proxy from a client
}

// NewTrust believes header from proxies. Fiber has reported any that are unreadable.
func NewTrust(header string, proxies []string) Trust {
	t := Trust{Header: header, lines: newLineFinder(header), syntax: syntaxOf(header)}
	for _, proxy := range proxies {
		r, err := ParseRange(proxy)
		switch {
		case err != nil:
		case r.Bits() < widestPrivate:
			t.wide = append(t.wide, r)
		default:
			t.proxies = append(t.proxies, r)
		}
	}
	return t
}

// widestPrivate is the prefix length of fc00::/7. Anything wider, such as
// 0.0.0.0/0, is a way to write "everyone".
const widestPrivate = 7

// BelievesEveryone reports whether a client that connects directly can choose its address.
func (t *Trust) BelievesEveryone() bool { return t.Anyone || len(t.wide) > 0 }

// ListsProxies reports whether any address is believed by name.
func (t *Trust) ListsProxies() bool { return len(t.proxies) > 0 }

// Reads reports whether the header is read from peer.
func (t *Trust) Reads(peer netip.Addr) bool {
	switch {
	case t.Header == "":
		return false
	case !peer.IsValid():
		return t.UnixSocket
	}
	return t.Anyone || t.proxies.Contains(peer) || t.wide.Contains(peer)
}

// Forwarded reads the header of a request from a peer that is believed. It returns
// the rightmost entry that is not a trusted proxy, or the first entry if all are.
// The address is zero if that entry is unreadable, and found is false if there
// is no header.
//
// It reads the raw header block, because fasthttp mixes a chunked body's trailers,
// which pass proxies unchecked, into the parsed one.
func (t *Trust) Forwarded(h *fasthttp.RequestHeader) (client netip.Addr, found bool) {
	raw := text.String(h.RawHeaders())
	if raw == "" {
		return t.forwardedInCode(h)
	}
	for isProxy := true; isProxy; {
		line, before, more := t.lines.last(raw)
		if !more {
			break
		}
		client, isProxy = t.clientIn(line)
		found, raw = true, before
	}
	return client, found
}

// forwardedInCode is for a request that was built in code, and so has no raw block.
func (t *Trust) forwardedInCode(h *fasthttp.RequestHeader) (client netip.Addr, found bool) {
	lines := h.PeekAll(t.Header)
	for i, isProxy := len(lines)-1, true; i >= 0 && isProxy; i-- {
		client, isProxy = t.clientIn(text.String(lines[i]))
	}
	return client, len(lines) > 0
}

// clientIn returns a line's rightmost entry that is not a trusted proxy, or else its first.
func (t *Trust) clientIn(line string) (addr netip.Addr, isProxy bool) {
	for {
		addr, rest, more := t.syntax(line)
		isProxy = t.proxies.Contains(addr)
		if !more || !isProxy {
			return addr, isProxy
		}
		line = rest
	}
}
