package limiter

import (
	"net/netip"

	"github.com/gofiber/fiber/v3"

	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/serving/keyfunc"
)

// KeyFunc says what a request is counted by. A request without a key passes.
// The functions whose names start with By make one. To count by something of
// your own, use [ByFunc].
type KeyFunc interface {
	// AppendKey appends the request's key to buf, and reports whether it has one.
	// It lets a function for [ByBytes] build on another KeyFunc.
	AppendKey(c fiber.Ctx, buf []byte) (key []byte, ok bool)
	sealed() keyFunc
}

type keyFunc keyfunc.Func[fiber.Ctx]

func (k keyFunc) AppendKey(c fiber.Ctx, buf []byte) ([]byte, bool) { return k.Append(c, buf) }

func (k keyFunc) sealed() keyFunc { return k }

// unseal returns funcs as the engine takes them. A nil one becomes the zero Func.
func unseal(funcs ...KeyFunc) []keyfunc.Func[fiber.Ctx] {
	all := make([]keyfunc.Func[fiber.Ctx], len(funcs))
	for i, f := range funcs {
		if f != nil {
			all[i] = keyfunc.Func[fiber.Ctx](f.sealed())
		}
	}
	return all
}

var by = keyfunc.By[fiber.Ctx]{Fiber: framework}

// ClientIP returns the address that the limiter counts a request by, or the
// zero Addr if it has none, as on a Unix socket.
//
// It follows the app's proxy settings. Unlike c.IP(), it reads ProxyHeader from
// the right, where the proxies write, and takes the first entry that is not a
// trusted proxy. So a client cannot forge it.
func ClientIP(c fiber.Ctx) netip.Addr { return by.Client(c) }

// ByIP counts by [ClientIP]. IPv6 clients count by their /64, or by the prefix
// length given.
func ByIP(ipv6Bits ...int) KeyFunc { return keyFunc(by.IP(ipv6Bits)) }

// BySession counts by the session cookie that has any of the given names. The
// defaults are Better Auth's two names and Fiber's "session_id". A request that
// has different values under these names counts by address.
//
// An invented cookie is a new key. So use this behind a limit by address, or in
// front of routes that answer 401.
func BySession(names ...string) KeyFunc { return keyFunc(by.Session(names)) }

// ByUser counts by the ID in c.Locals(local), which can be an organization's too: any
// string or number type, bytes, or a fmt.Stringer.
// A value of another type counts by address, and is logged once.
func ByUser(local any) KeyFunc { return keyFunc(by.User(local)) }

// ByOrganizationIP counts by the organization's ID in c.Locals(local) together
// with the address. Without an organization it counts by the address alone.
func ByOrganizationIP(local any) KeyFunc { return keyFunc(by.OrganizationIP(local)) }

// ByHeader counts by the value of a request header. In Authorization, the case
// of the scheme and the spaces after it do not matter.
func ByHeader(name string) KeyFunc { return keyFunc(by.Header(name)) }

// ByParam counts by a route parameter, decoded. 7, 007 and +7 are one key, and
// so is a UUID in either case. On a route that lacks the parameter it counts by
// address, and logs that once.
func ByParam(name string) KeyFunc { return keyFunc(by.Parameter(name)) }

// ByRoute counts by the method and template of the route that will answer, such
// as GET /users/:id. It works under app.Use too. GET covers HEAD, and all requests
// that match no route share one key. Under app.Domain, each pattern has its own
// count. Use [Join] to count each client apart.
func ByRoute() KeyFunc { return keyFunc(by.Route()) }

// ByFunc counts by what keyOf returns, when that also returns true.
func ByFunc(keyOf func(fiber.Ctx) (string, bool)) KeyFunc { return keyFunc(by.Func(keyOf)) }

// ByBytes counts by exactly the bytes that appendKey returns, when that also returns
// true. It may append them to buf, which spares an allocation. Otherwise use [ByFunc]:
// these keys are not kept apart from those of other kinds, and no [Key] matches them.
func ByBytes(appendKey func(c fiber.Ctx, buf []byte) (key []byte, ok bool)) KeyFunc {
	return keyFunc(by.Bytes(appendKey))
}

// FirstOf counts by the first of funcs that finds a key.
func FirstOf(funcs ...KeyFunc) KeyFunc { return keyFunc(keyfunc.FirstOf(unseal(funcs...))) }

// Join counts by all of funcs together. A request that lacks one of the keys passes.
func Join(funcs ...KeyFunc) KeyFunc { return keyFunc(keyfunc.Join(unseal(funcs...))) }

// IPKey matches [ByIP] with the same prefix length, and the default key.
func IPKey(addr netip.Addr, ipv6Bits ...int) Key { return keys.IP(addr, ipv6Bits) }

// UserKey matches [ByUser].
func UserKey[T ID](id T) Key { return keys.User(id) }

// OrganizationIPKey matches [ByOrganizationIP].
func OrganizationIPKey[T ID](organization T, addr netip.Addr) Key {
	return keys.OrganizationIP(organization, addr)
}

// SessionKey matches [BySession], given the cookie's name and value.
func SessionKey(name, value string) Key { return keys.Session(name, value) }

// HeaderKey matches [ByHeader].
func HeaderKey(name, value string) Key { return keys.Header(name, value) }

// ParamKey matches [ByParam], given the decoded value.
func ParamKey(name, value string) Key { return keys.Param(name, value) }

// RouteKey matches [ByRoute], given the template as it was registered. For a route
// under app.Domain, start with the pattern in lower case: "api.example.com/users/:id".
func RouteKey(method, template string) Key { return keys.Route(method, template) }

// CustomKey matches [ByFunc] and Config.KeyGenerator.
func CustomKey(value string) Key { return keys.Custom(value) }

// JoinKeys matches [Join].
func JoinKeys(parts ...Key) Key { return keys.Joined(parts) }
