// Package keys makes the bytes of a key, which say who is counted.
package keys

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"strings"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/keyhash"
)

// A key starts with a tag for its kind. Keys are hashed into stored keys, so their bytes
// are part of the stored format.
const (
	tagAddress      = 'a'
	TagAgent        = 'g'
	tagCustom       = 'c'
	TagHeader       = 'h'
	TagJoin         = 'j'
	TagOrganization = 'o'
	TagParam        = 'p'
	TagRoute        = 'r'
	TagSession      = 's'
	TagUser         = 'u'
)

// DefaultV6Bits is the prefix by which IPv6 clients count.
const DefaultV6Bits = 64

func keyIf(key []byte, ok bool) core.Key {
	if !ok {
		return core.Key{}
	}
	return core.Key(keyhash.NewKey(string(key)))
}

// IP is IPKey.
func IP(addr netip.Addr, ipv6Bits []int) core.Key {
	return keyIf(AppendAddress(nil, addr.WithZone(""), V6Bits(ipv6Bits)))
}

// User is UserKey.
func User[T core.ID](id T) core.Key {
	key, _ := AppendID([]byte{TagUser}, reflect.ValueOf(id))
	return keyIf(key, len(key) > 1)
}

// OrganizationIP is OrganizationIPKey.
func OrganizationIP[T core.ID](organization T, addr netip.Addr) core.Key {
	key, _ := AppendID([]byte{TagOrganization}, reflect.ValueOf(organization))
	return keyIf(EndOrganization(key, 0, addr.WithZone("")))
}

// Session is SessionKey.
func Session(name, value string) core.Key {
	key := AppendSession([]byte{TagSession}, name, value)
	return keyIf(key, len(key) > 1)
}

// Header is HeaderKey.
func Header(name, value string) core.Key {
	name = strings.TrimSpace(name)
	return keyIf(HeaderSpelling(name)([]byte(NamedTag(TagHeader, name)), value), value != "")
}

// Param is ParamKey.
func Param(name, value string) core.Key {
	return keyIf(AppendParam([]byte(NamedTag(TagParam, ParamName(name))), value, true), value != "")
}

// Route is RouteKey. All requests that match no route have one key, which is the tag alone.
func Route(method, template string) core.Key {
	template = strings.TrimSpace(template)
	if template == "" {
		return keyIf([]byte{TagRoute}, true)
	}
	start := StartRoute(nil, strings.ToUpper(strings.TrimSpace(method)))
	return keyIf(append(start, template...), true)
}

// StartRoute begins the key of a route, up to its template. GET covers HEAD.
func StartRoute(buf []byte, method string) []byte {
	if method == "HEAD" {
		method = "GET"
	}
	return append(append(append(buf, TagRoute), method...), ' ')
}

// Custom is CustomKey.
func Custom(value string) core.Key { return core.Key(keyhash.NewKey(string(tagCustom) + value)) }

// Joined is JoinKeys.
func Joined(parts []core.Key) core.Key {
	joined := []byte{TagJoin}
	for _, part := range parts {
		if part == (core.Key{}) {
			return part
		}
		joined = EndPart(append(joined, keyhash.Key(part).Bytes()...), len(joined))
	}
	return keyIf(joined, len(parts) > 0)
}

// NamedTag starts the keys of one header or parameter.
func NamedTag(tag rune, name string) string {
	return string(tag) + strings.ToLower(name) + ":"
}

// EndPart follows key[start:] with its length, so that different splits of the
// same bytes differ.
func EndPart(key []byte, start int) []byte {
	return binary.BigEndian.AppendUint32(key, uint32(len(key)-start))
}

// EndOrganization finishes key[start:], which is a kind and perhaps an ID.
func EndOrganization(key []byte, start int, addr netip.Addr) ([]byte, bool) {
	if len(key) == start+1 {
		return AppendAddress(key[:start], addr, DefaultV6Bits)
	}
	end := len(key)
	key, ok := AppendAddress(key, addr, DefaultV6Bits)
	return EndPart(key, end), ok
}

// ParamName returns a parameter's name as the router has it.
func ParamName(name string) string {
	name = strings.TrimPrefix(strings.TrimSpace(name), ":")
	if name == "*" || name == "+" {
		return name + "1" // as the router names them
	}
	return name
}

// Misuse panics, for a mistake in the arguments of a key function or constructor.
func Misuse(format string, args ...any) { panic(fmt.Errorf("limiter: "+format, args...)) }

// StartCustom begins a key of the app's own.
func StartCustom(buf []byte) []byte { return append(buf, tagCustom) }

// IsEmptyCustom reports whether key is that of a KeyGenerator that returned "".
func IsEmptyCustom(key []byte) bool { return len(key) == 1 && key[0] == tagCustom }
