package keys

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/serving/clientaddr"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/internal/serving/web"
	"github.com/limiter/limiter/internal/text"
)

// Func appends a request's key to buf, and reports whether it has one.
type Func[C any] = func(c C, buf []byte) (key []byte, ok bool)

// By makes the key functions of one Fiber. Its front end documents them.
type By[C any] struct{ *web.Fiber[C] }

func misuse(format string, args ...any) { panic(fmt.Errorf("limiter: "+format, args...)) }

// Client returns the address that a request counts by.
func (by By[C]) Client(c C) netip.Addr {
	ctx := by.Request(c)
	if r := request.Of(ctx); r.Serving() {
		return r.Client().Addr
	}
	return by.App(c).ClientOf(ctx, clientaddr.Peer(ctx)).Addr
}

func (by By[C]) app(c C) *web.App {
	if r := request.Of(by.Request(c)); r.Serving() {
		return r.App
	}
	return by.App(c)
}

// AppendDefault appends the key of a limiter that has no key function.
func AppendDefault(buf []byte, r *request.Record) []byte {
	addr := r.Client().Addr
	if addr.Is4() { // spares most requests a call
		return appendIPv4(buf, addr.As4())
	}
	if key, ok := appendAddress(buf, addr, defaultV6Bits); ok {
		return key
	}
	return append(append(buf, kindAgent), r.Ctx.Request.Header.UserAgent()...)
}

// fallback counts a request whose own key cannot be trusted or found. With no
// address all such requests share a count: a client can vary anything else.
func (by By[C]) fallback(c C, buf []byte) []byte {
	if key, ok := appendAddress(buf, by.Client(c), defaultV6Bits); ok {
		return key
	}
	return append(buf, kindAgent)
}

// IP is ByIP.
func (by By[C]) IP(ipv6Bits []int) Func[C] {
	bits := v6Bits(ipv6Bits)
	return described(addressKind(bits), func(c C, buf []byte) ([]byte, bool) { return appendAddress(buf, by.Client(c), bits) })
}

// User is ByUser.
func (by By[C]) User(local any) Func[C] {
	read := localReader{local: local, log: by.Log}
	return described(userKind, func(c C, buf []byte) ([]byte, bool) {
		key, usable := read.appendID(by.Request(c), append(buf, kindUser))
		if !usable {
			return by.fallback(c, buf), true
		}
		return key, len(key) > len(buf)+1
	})
}

// Identity counts by the user that idOf names, under the same key as User.
func (by By[C]) Identity(idOf func(C) string) Func[C] {
	return described(userKind, func(c C, buf []byte) ([]byte, bool) {
		id := idOf(c)
		return append(append(buf, kindUser), id...), id != ""
	})
}

// OrganizationIP is ByOrganizationIP.
func (by By[C]) OrganizationIP(local any) Func[C] {
	read := localReader{local: local, log: by.Log}
	return described(organizationKind, func(c C, buf []byte) ([]byte, bool) {
		key, _ := read.appendID(by.Request(c), append(buf, kindOrganization))
		return endOrganization(key, len(buf), by.Client(c))
	})
}

// Header is ByHeader.
func (by By[C]) Header(given string) Func[C] {
	name := strings.TrimSpace(given)
	if name == "" || strings.ContainsAny(name, ": ") {
		misuse(`ByHeader(%q): give a header's name, such as "X-API-Key"`, given)
	}
	start, appendValue := namedKind(kindHeader, name), HeaderSpelling(name)
	return described(headerKind(name), func(c C, buf []byte) ([]byte, bool) {
		header := &by.Request(c).Request.Header
		value := header.Peek(name)
		if value == nil && by.app(c).KeepsHeaderCase {
			value = peekAnyCase(header, name)
		}
		return appendValue(append(buf, start...), text.String(value)), len(value) > 0
	})
}

func peekAnyCase(header *fasthttp.RequestHeader, name string) (value []byte) {
	header.VisitAll(func(k, v []byte) {
		if value == nil && strings.EqualFold(text.String(k), name) {
			value = v
		}
	})
	return value
}

// Parameter is ByParam.
func (by By[C]) Parameter(given string) Func[C] {
	name := paramName(given)
	if name == "" {
		misuse(`ByParam(""): give a route parameter's name, such as "id"`)
	}
	start := namedKind(kindParam, name)
	var missing report.Once
	return described(paramKind(name), func(c C, buf []byte) ([]byte, bool) {
		path, names := by.Params(c)
		i := slices.Index(names, name)
		if i < 0 {
			i = slices.IndexFunc(names, func(p string) bool { return strings.EqualFold(p, name) })
		}
		if i < 0 {
			if !missing.Done() {
				missing.Warn(by.Log, "ByParam(%q) is mounted at %q, which has no such parameter, so it counts by address. Mount it on a path that has one", name, path)
			}
			return by.fallback(c, buf), true
		}
		value := by.Param(c, names[i])
		return AppendParam(append(buf, start...), value, by.app(c).UnescapesPath), value != ""
	})
}

func paramName(name string) string {
	name = strings.TrimPrefix(strings.TrimSpace(name), ":")
	if name == "*" || name == "+" {
		return name + "1" // as the router names them
	}
	return name
}

// Route is ByRoute.
func (by By[C]) Route() Func[C] {
	return described(routeKind, func(c C, buf []byte) ([]byte, bool) {
		return appendRoute(buf, by.Method(c), by.Endpoint(c, by.app(c))), true
	})
}

// Func is ByFunc.
func (by By[C]) Func(keyOf func(C) (string, bool)) Func[C] {
	Require("ByFunc", keyOf != nil)
	return described(customKind, func(c C, buf []byte) ([]byte, bool) {
		value, ok := keyOf(c)
		return append(StartCustom(buf), value...), ok
	})
}

// Require panics if the function called name was given nil.
func Require(name string, given bool) {
	if !given {
		misuse("%s(nil): give a function", name)
	}
}

// StartCustom begins a key of the app's own.
func StartCustom(buf []byte) []byte { return append(buf, kindCustom) }

// IsEmptyCustom reports whether key is that of a KeyGenerator that returned "".
func IsEmptyCustom(key []byte) bool { return len(key) == 1 && key[0] == kindCustom }

// FirstOf counts by the first of funcs that the request has a key for.
func FirstOf[C any, F ~func(C, []byte) ([]byte, bool)](funcs []F) Func[C] {
	funcs = checked("FirstOf", funcs)
	return described(firstOfKind(kindsOf(funcs)), func(c C, buf []byte) ([]byte, bool) {
		for _, keyOf := range funcs {
			if key, ok := keyOf(c, buf); ok {
				return key, true
			}
		}
		return buf, false
	})
}

// Join counts by all of funcs together.
func Join[C any, F ~func(C, []byte) ([]byte, bool)](funcs []F) Func[C] {
	funcs = checked("Join", funcs)
	return described(joinKind(kindsOf(funcs)), func(c C, buf []byte) ([]byte, bool) {
		buf = append(buf, kindJoin)
		for _, keyOf := range funcs {
			key, ok := keyOf(c, buf)
			if !ok {
				return buf, false
			}
			buf = endPart(key, len(buf))
		}
		return buf, true
	})
}

func checked[F any](name string, funcs []F) []F {
	if len(funcs) == 0 || slices.ContainsFunc(funcs, func(f F) bool { return reflect.ValueOf(f).IsNil() }) {
		misuse("%s was given no key function, or a nil one: give one or more, such as ByIP()", name)
	}
	return slices.Clone(funcs)
}
