package standalone

import (
	"net/netip"

	"github.com/limiter/limiter/internal/keys"
)

// IPKey matches the middleware's ByIP with the same prefix length, and the default key.
func IPKey(addr netip.Addr, ipv6Bits ...int) Key { return keys.IP(addr, ipv6Bits) }

// UserKey matches the middleware's ByUser.
func UserKey[T ID](id T) Key { return keys.User(id) }

// OrganizationIPKey matches the middleware's ByOrganizationIP.
func OrganizationIPKey[T ID](organization T, addr netip.Addr) Key {
	return keys.OrganizationIP(organization, addr)
}

// SessionKey matches the middleware's BySession, given the cookie's name and value.
func SessionKey(name, value string) Key { return keys.Session(name, value) }

// HeaderKey matches the middleware's ByHeader.
func HeaderKey(name, value string) Key { return keys.Header(name, value) }

// ParamKey matches the middleware's ByParam, given the decoded value.
func ParamKey(name, value string) Key { return keys.Param(name, value) }

// RouteKey matches the middleware's ByRoute, given the template as it was registered.
func RouteKey(method, template string) Key { return keys.Route(method, template) }

// CustomKey matches the middleware's ByFunc and Config.KeyGenerator.
func CustomKey(value string) Key { return keys.Custom(value) }

// JoinKeys matches the middleware's Join.
func JoinKeys(parts ...Key) Key { return keys.Joined(parts) }
