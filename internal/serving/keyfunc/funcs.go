// Package keyfunc finds the key of a request.
package keyfunc

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/serving/clientaddr"
	"github.com/limiter/limiter/internal/serving/request"
	"github.com/limiter/limiter/internal/serving/web"
	"github.com/limiter/limiter/internal/text"
)

// Func is a key function. The zero Func stands for the default key.
type Func[C any] struct {
	Kind keys.Kind
	// Append appends a request's key to buf, and reports whether it has one.
	Append func(c C, buf []byte) (key []byte, ok bool)
}

// New returns the Func that makes keys of a kind with appendKey.
func New[C any](kind keys.Kind, appendKey func(C, []byte) ([]byte, bool)) Func[C] {
	return Func[C]{kind, appendKey}
}

// By makes the key functions of one Fiber. Its front end documents them.
type By[C any] struct{ *web.Fiber[C] }

// Client returns the address that a request counts by.
func (by By[C]) Client(c C) netip.Addr {
	ctx := by.RequestCtx(c)
	if r := request.Of(ctx); r.Serving() {
		return r.Client().Addr
	}
	return by.App(c).ClientOf(ctx, clientaddr.Peer(ctx)).Addr
}

func (by By[C]) app(c C) *web.App {
	if r := request.Of(by.RequestCtx(c)); r.Serving() {
		return r.App
	}
	return by.App(c)
}

// AppendDefault appends the key of a limiter that has no key function.
func AppendDefault(buf []byte, r *request.Request) []byte {
	addr := r.Client().Addr
	if addr.Is4() { // without the call below, a request takes 5% less time
		return keys.AppendIPv4(buf, addr.As4())
	}
	if key, ok := keys.AppendAddress(buf, addr, keys.DefaultV6Bits); ok {
		return key
	}
	return append(append(buf, keys.TagAgent), r.Ctx.Request.Header.UserAgent()...)
}

// fallback counts a request whose own key cannot be trusted or found. With no
// address all such requests share a count: a client can vary anything else.
func (by By[C]) fallback(c C, buf []byte) []byte {
	if key, ok := keys.AppendAddress(buf, by.Client(c), keys.DefaultV6Bits); ok {
		return key
	}
	return append(buf, keys.TagAgent)
}

// IP is ByIP.
func (by By[C]) IP(ipv6Bits []int) Func[C] {
	bits := keys.V6Bits(ipv6Bits)
	return New(keys.AddressKind(bits), func(c C, buf []byte) ([]byte, bool) { return keys.AppendAddress(buf, by.Client(c), bits) })
}

// User is ByUser.
func (by By[C]) User(local any) Func[C] {
	read := localReader{local: local, log: by.Log}
	return New(keys.UserKind, func(c C, buf []byte) ([]byte, bool) {
		key, usable := read.appendID(by.RequestCtx(c), append(buf, keys.TagUser))
		if !usable {
			return by.fallback(c, buf), true
		}
		return key, len(key) > len(buf)+1
	})
}

// Identity counts by the user that idOf names, under the same key as User.
func (by By[C]) Identity(idOf func(C) string) Func[C] {
	return New(keys.UserKind, func(c C, buf []byte) ([]byte, bool) {
		id := idOf(c)
		return append(append(buf, keys.TagUser), id...), id != ""
	})
}

// OrganizationIP is ByOrganizationIP.
func (by By[C]) OrganizationIP(local any) Func[C] {
	read := localReader{local: local, log: by.Log}
	return New(keys.OrganizationKind, func(c C, buf []byte) ([]byte, bool) {
		key, _ := read.appendID(by.RequestCtx(c), append(buf, keys.TagOrganization))
		return keys.EndOrganization(key, len(buf), by.Client(c))
	})
}

// Header is ByHeader.
func (by By[C]) Header(given string) Func[C] {
	name := strings.TrimSpace(given)
	if name == "" || strings.ContainsAny(name, ": ") {
		keys.Misuse(`ByHeader(%q): give a header's name, such as "X-API-Key"`, given)
	}
	start, appendValue := keys.NamedTag(keys.TagHeader, name), keys.HeaderSpelling(name)
	return New(keys.HeaderKind(name), func(c C, buf []byte) ([]byte, bool) {
		header := &by.RequestCtx(c).Request.Header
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
	name := keys.ParamName(given)
	if name == "" {
		keys.Misuse(`ByParam(""): give a route parameter's name, such as "id"`)
	}
	start := keys.NamedTag(keys.TagParam, name)
	var missing report.Once
	return New(keys.ParamKind(name), func(c C, buf []byte) ([]byte, bool) {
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
		return keys.AppendParam(append(buf, start...), value, by.app(c).UnescapesPath), value != ""
	})
}

// Route is ByRoute.
func (by By[C]) Route() Func[C] {
	return New(keys.RouteKind, func(c C, buf []byte) ([]byte, bool) {
		start := keys.StartRoute(buf, by.Method(c))
		if key := by.AppendEndpoint(c, by.app(c), start); len(key) > len(start) {
			return key, true
		}
		return append(buf, keys.TagRoute), true
	})
}

// Func is ByFunc.
func (by By[C]) Func(keyOf func(C) (string, bool)) Func[C] {
	Require("ByFunc", keyOf != nil)
	return New(keys.CustomKind, func(c C, buf []byte) ([]byte, bool) {
		value, ok := keyOf(c)
		return append(keys.StartCustom(buf), value...), ok
	})
}

// Bytes is ByBytes. appendKey does not see the earlier parts of a joined key, so it cannot lose them.
func (by By[C]) Bytes(appendKey func(C, []byte) ([]byte, bool)) Func[C] {
	Require("ByBytes", appendKey != nil)
	return New(keys.UnknownKind, func(c C, buf []byte) ([]byte, bool) {
		own, ok := appendKey(c, buf[len(buf):])
		return append(buf, own...), ok
	})
}

// Require panics if the function called name was given nil.
func Require(name string, given bool) {
	if !given {
		keys.Misuse("%s(nil): give a function", name)
	}
}

// FirstOf counts by the first of funcs that the request has a key for.
func FirstOf[C any](funcs []Func[C]) Func[C] {
	return New(keys.FirstOfKind(kindsOf("FirstOf", funcs)), func(c C, buf []byte) ([]byte, bool) {
		for i := range funcs {
			if key, ok := funcs[i].Append(c, buf); ok {
				return key, true
			}
		}
		return buf, false
	})
}

// Join counts by all of funcs together.
func Join[C any](funcs []Func[C]) Func[C] {
	return New(keys.JoinKind(kindsOf("Join", funcs)), func(c C, buf []byte) ([]byte, bool) {
		buf = append(buf, keys.TagJoin)
		for i := range funcs {
			key, ok := funcs[i].Append(c, buf)
			if !ok {
				return buf, false
			}
			buf = keys.EndPart(key, len(buf))
		}
		return buf, true
	})
}

// kindsOf panics if the function called name was given no funcs, or a zero one.
func kindsOf[C any](name string, funcs []Func[C]) (kinds []keys.Kind) {
	if len(funcs) == 0 || slices.ContainsFunc(funcs, func(f Func[C]) bool { return f.Append == nil }) {
		keys.Misuse("%s was given no key function, or a nil one: give one or more, such as ByIP()", name)
	}
	for _, f := range funcs {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}
