package limiter

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"reflect"
	"strings"

	"github.com/gofiber/fiber/v2/utils"

	"github.com/limiter/limiter/internal/clientaddr"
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
	kindSession      = 's'
	kindUser         = 'u'
)

const defaultV6Bits = 64

// Key names a counter outside a request. Each of its constructors reaches the
// counter that the matching [KeyFunc] does, and gives the zero Key where that
// function would find no key.
type Key struct{ bytes string }

func keyIf(key []byte, ok bool) Key {
	if !ok {
		return Key{}
	}
	return Key{string(key)}
}

// ID is the types of a user's or an organization's ID. For a fmt.Stringer pass
// its String.
type ID interface {
	~string | ~[]byte | ~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// IPKey matches [ByIP] with the same prefix length, and the default key.
func IPKey(addr netip.Addr, ipv6Bits ...int) Key {
	return keyIf(appendAddress(nil, addr.WithZone(""), v6Bits(ipv6Bits)))
}

// UserKey matches [ByUser].
func UserKey[T ID](id T) Key {
	key, _ := appendID([]byte{kindUser}, reflect.ValueOf(id))
	return keyIf(key, len(key) > 1)
}

// OrganizationIPKey matches [ByOrganizationIP].
func OrganizationIPKey[T ID](organization T, addr netip.Addr) Key {
	key, _ := appendID([]byte{kindOrganization}, reflect.ValueOf(organization))
	return keyIf(endOrganization(key, 0, addr.WithZone("")))
}

// SessionKey matches [BySession], given the cookie's name and value.
func SessionKey(name, value string) Key {
	key := appendSession([]byte{kindSession}, name, value)
	return keyIf(key, len(key) > 1)
}

// HeaderKey matches [ByHeader].
func HeaderKey(name, value string) Key {
	return keyIf([]byte(namedKind(kindHeader, strings.TrimSpace(name))+value), value != "")
}

// ParamKey matches [ByParam], given the decoded value.
func ParamKey(name, value string) Key {
	return keyIf([]byte(namedKind(kindParam, paramName(name))+value), value != "")
}

// CustomKey matches [ByFunc] and Config.KeyGenerator.
func CustomKey(value string) Key { return Key{string(kindCustom) + value} }

// JoinKeys matches [Join].
func JoinKeys(keys ...Key) Key {
	joined := []byte{kindJoin}
	for _, key := range keys {
		if key == (Key{}) {
			return key
		}
		joined = endPart(append(joined, key.bytes...), len(joined))
	}
	return keyIf(joined, len(keys) > 0)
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

func appendAddress(buf []byte, addr netip.Addr, v6Bits int) ([]byte, bool) {
	if addr.Is6() {
		network := clientaddr.Network(addr, v6Bits)
		if addr = network.Addr(); addr.Is6() {
			b := addr.As16()
			return append(append(buf, kindAddress, byte(network.Bits())), b[:(network.Bits()+7)/8]...), true
		}
	}
	if !addr.IsValid() {
		return buf, false
	}
	b := addr.As4()
	return append(buf, kindAddress, 0, b[0], b[1], b[2], b[3]), true
}

// appendDecoded undoes percent-encoding. Unlike url.PathUnescape it does not
// allocate, and leaves a stray % as it is.
func appendDecoded(buf []byte, s string) []byte {
	for {
		before, after, found := strings.Cut(s, "%")
		if buf = append(buf, before...); !found {
			return buf
		}
		var c [1]byte
		if n, _ := hex.Decode(c[:], utils.UnsafeBytes(after[:min(len(after), 2)])); n == 1 {
			buf, s = append(buf, c[0]), after[2:]
		} else {
			buf, s = append(buf, '%'), after
		}
	}
}
