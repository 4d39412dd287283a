package limiter

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/utils"
)

// KeyFunc says what a request is counted by. It appends the key to buf, and
// reports whether the request has one: a request without a key passes.
//
// To count by something of your own use [ByFunc], which keeps its keys apart
// from those of other kinds.
type KeyFunc func(c *fiber.Ctx, buf []byte) (key []byte, ok bool)

func misuse(format string, args ...any) { panic(fmt.Errorf("limiter: "+format, args...)) }

func defaultKey(c *fiber.Ctx, buf []byte) ([]byte, bool) {
	if key, ok := appendAddress(buf, ClientIP(c), defaultV6Bits); ok {
		return key, true
	}
	return append(append(buf, kindAgent), c.Request().Header.UserAgent()...), true
}

// fallbackKey counts a request whose own key cannot be trusted or found. With
// no address all such requests share a count: a client can vary anything else.
func fallbackKey(c *fiber.Ctx, buf []byte) ([]byte, bool) {
	if key, ok := appendAddress(buf, ClientIP(c), defaultV6Bits); ok {
		return key, true
	}
	return append(buf, kindAgent), true
}

// ByIP counts by [ClientIP]. IPv6 clients count by their /64, or by the prefix
// length given.
func ByIP(ipv6Bits ...int) KeyFunc {
	bits := v6Bits(ipv6Bits)
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) { return appendAddress(buf, ClientIP(c), bits) }
}

// ByUser counts by the ID in c.Locals(local): any string or number type, bytes,
// or a fmt.Stringer. A value of another type counts by address, and is logged once.
func ByUser(local any) KeyFunc {
	read := localReader{local: local}
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) {
		key, usable := read.appendID(c, append(buf, kindUser))
		if !usable {
			return fallbackKey(c, buf)
		}
		return key, len(key) > len(buf)+1
	}
}

// ByOrganizationIP counts by the organization's ID in c.Locals(local) together
// with the address, and by the address alone where there is no organization.
func ByOrganizationIP(local any) KeyFunc {
	read := localReader{local: local}
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) {
		key, _ := read.appendID(c, append(buf, kindOrganization))
		return endOrganization(key, len(buf), ClientIP(c))
	}
}

// ByHeader counts by the value of a request header, as c.Get reads it.
func ByHeader(name string) KeyFunc {
	given := name
	if name = strings.TrimSpace(name); name == "" || strings.ContainsAny(name, ": ") {
		misuse(`ByHeader(%q): give a header's name, such as "X-API-Key"`, given)
	}
	start := namedKind(kindHeader, name)
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) {
		header := &c.Request().Header
		value := header.Peek(name)
		if value == nil && appOf(c).keepsHeaderCase {
			header.VisitAll(func(k, v []byte) {
				if value == nil && utils.EqualFold(utils.UnsafeString(k), name) {
					value = v
				}
			})
		}
		return append(append(buf, start...), value...), len(value) > 0
	}
}

// ByParam counts by a route parameter, decoded. On a route that lacks the
// parameter it counts by address, and logs that once.
func ByParam(name string) KeyFunc {
	if name = paramName(name); name == "" {
		misuse(`ByParam(""): give a route parameter's name, such as "id"`)
	}
	start := namedKind(kindParam, name)
	var warning sync.Once
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) {
		route := c.Route()
		i := slices.Index(route.Params, name)
		if i < 0 {
			i = slices.IndexFunc(route.Params, func(p string) bool { return utils.EqualFold(p, name) })
		}
		if i < 0 {
			warning.Do(func() {
				warn("ByParam(%q) is mounted at %q, which has no such parameter, and counts by address; mount it on a path that has one", name, route.Path)
			})
			return fallbackKey(c, buf)
		}
		value := c.Params(route.Params[i])
		if buf = append(buf, start...); appOf(c).unescapesPath {
			return append(buf, value...), value != ""
		}
		return appendDecoded(buf, value), value != ""
	}
}

func paramName(name string) string {
	if name = strings.TrimPrefix(strings.TrimSpace(name), ":"); name == "*" || name == "+" {
		return name + "1" // as the router names them
	}
	return name
}

// ByFunc counts by what keyOf returns, when that also returns true.
func ByFunc(keyOf func(*fiber.Ctx) (string, bool)) KeyFunc {
	if keyOf == nil {
		misuse("ByFunc(nil): give a function")
	}
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) {
		value, ok := keyOf(c)
		return append(append(buf, kindCustom), value...), ok
	}
}

// FirstOf counts by the first of keys that the request has.
func FirstOf(keys ...KeyFunc) KeyFunc {
	keys = checkedKeys("FirstOf", keys)
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) {
		for _, keyOf := range keys {
			if key, ok := keyOf(c, buf); ok {
				return key, true
			}
		}
		return buf, false
	}
}

// Join counts by all of keys together. A request that lacks one passes.
func Join(keys ...KeyFunc) KeyFunc {
	keys = checkedKeys("Join", keys)
	return func(c *fiber.Ctx, buf []byte) ([]byte, bool) {
		buf = append(buf, kindJoin)
		for _, keyOf := range keys {
			key, ok := keyOf(c, buf)
			if !ok {
				return buf, false
			}
			buf = endPart(key, len(buf))
		}
		return buf, true
	}
}

func checkedKeys(name string, keys []KeyFunc) []KeyFunc {
	if len(keys) == 0 || slices.ContainsFunc(keys, func(k KeyFunc) bool { return k == nil }) {
		misuse("%s was given no key function, or a nil one: give one or more, such as ByIP()", name)
	}
	return slices.Clone(keys)
}
