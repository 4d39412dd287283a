// Package keys says who is counted: it makes the bytes of a key, from a request
// or from a value.
package keys

import (
	"encoding/binary"
	"net/netip"
	"reflect"
	"strings"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/serving/clientaddr"
)

// A key starts with its kind. Keys are hashed into stored keys, so their bytes
// are part of the stored format.
const (
	kindAddress      = 'a'
	kindAgent        = 'g'
	kindCustom       = 'c'
	kindHeader       = 'h'
	kindJoin         = 'j'
	kindOrganization = 'o'
	kindParam        = 'p'
	kindRoute        = 'r'
	kindSession      = 's'
	kindUser         = 'u'
)

const defaultV6Bits = 64

func keyIf(key []byte, ok bool) core.Key {
	if !ok {
		return core.Key{}
	}
	return core.Key(keyhash.NewKey(string(key)))
}

// IP is IPKey.
func IP(addr netip.Addr, ipv6Bits []int) core.Key {
	return keyIf(appendAddress(nil, addr.WithZone(""), v6Bits(ipv6Bits)))
}

// User is UserKey.
func User[T core.ID](id T) core.Key {
	key, _ := appendID([]byte{kindUser}, reflect.ValueOf(id))
	return keyIf(key, len(key) > 1)
}

// OrganizationIP is OrganizationIPKey.
func OrganizationIP[T core.ID](organization T, addr netip.Addr) core.Key {
	key, _ := appendID([]byte{kindOrganization}, reflect.ValueOf(organization))
	return keyIf(endOrganization(key, 0, addr.WithZone("")))
}

// Session is SessionKey.
func Session(name, value string) core.Key {
	key := AppendSession([]byte{kindSession}, name, value)
	return keyIf(key, len(key) > 1)
}

// Header is HeaderKey.
func Header(name, value string) core.Key {
	name = strings.TrimSpace(name)
	return keyIf(HeaderSpelling(name)([]byte(namedKind(kindHeader, name)), value), value != "")
}

// Param is ParamKey.
func Param(name, value string) core.Key {
	return keyIf(AppendParam([]byte(namedKind(kindParam, paramName(name))), value, true), value != "")
}

// Route is RouteKey.
func Route(method, template string) core.Key {
	return keyIf(appendRoute(nil, strings.ToUpper(strings.TrimSpace(method)), strings.TrimSpace(template)), true)
}

// appendRoute gives all requests that match no route one key. GET covers HEAD.
func appendRoute(buf []byte, method, template string) []byte {
	buf = append(buf, kindRoute)
	if template == "" {
		return buf
	}
	if method == "HEAD" {
		method = "GET"
	}
	return append(append(append(buf, method...), ' '), template...)
}

// Custom is CustomKey.
func Custom(value string) core.Key { return core.Key(keyhash.NewKey(string(kindCustom) + value)) }

// Joined is JoinKeys.
func Joined(parts []core.Key) core.Key {
	joined := []byte{kindJoin}
	for _, part := range parts {
		if part == (core.Key{}) {
			return part
		}
		joined = endPart(append(joined, keyhash.Key(part).Bytes()...), len(joined))
	}
	return keyIf(joined, len(parts) > 0)
}

func namedKind(kind rune, name string) string {
	return string(kind) + strings.ToLower(name) + ":"
}

// endPart follows key[start:] with its length, so that different splits of the
// same bytes differ.
func endPart(key []byte, start int) []byte {
	return binary.BigEndian.AppendUint32(key, uint32(len(key)-start))
}

// endOrganization finishes key[start:], which is a kind and perhaps an ID.
func endOrganization(key []byte, start int, addr netip.Addr) ([]byte, bool) {
	if len(key) == start+1 {
		return appendAddress(key[:start], addr, defaultV6Bits)
	}
	end := len(key)
	key, ok := appendAddress(key, addr, defaultV6Bits)
	return endPart(key, end), ok
}

func v6Bits(given []int) int {
	if len(given) == 0 {
		return defaultV6Bits
	}
	if len(given) > 1 || given[0] < 1 || given[0] > 128 {
		misuse("the IPv6 prefix length is %v: give one number from 1 to 128", given)
	}
	return given[0]
}

func appendIPv4(buf []byte, b [4]byte) []byte {
	return append(buf, kindAddress, 0, b[0], b[1], b[2], b[3])
}

func appendAddress(buf []byte, addr netip.Addr, v6Bits int) ([]byte, bool) {
	if addr.Is4() {
		return appendIPv4(buf, addr.As4()), true
	}
	if !addr.IsValid() {
		return buf, false
	}
	network := clientaddr.Network(addr, v6Bits)
	if network.Addr().Is4() {
		return appendIPv4(buf, network.Addr().As4()), true
	}
	b := network.Addr().As16()
	return append(append(buf, kindAddress, byte(network.Bits())), b[:(network.Bits()+7)/8]...), true
}
