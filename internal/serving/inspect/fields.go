package inspect

import (
	"net"
	"reflect"
	"strings"
	"syscall"

	"github.com/valyala/fasthttp"
)

var parsedField, hasParsedField = reflect.TypeFor[fasthttp.RequestHeader]().FieldByName("cookiesCollected")

// CookiesParsed reports whether fasthttp has parsed a request's cookies. Nothing
// exported does. A wrong no costs only an allocation.
func CookiesParsed(h *fasthttp.RequestHeader) bool {
	return hasParsedField && reflect.ValueOf(h).Elem().FieldByIndex(parsedField.Index).Bool()
}

// Socket returns what lies under conn, or nil. It sees through TLS, and through a
// wrapper that embeds a net.Conn, as fasthttp's for MaxConnsPerIP does.
func Socket(conn net.Conn) syscall.RawConn {
	switch conn := conn.(type) {
	case syscall.Conn:
		socket, _ := conn.SyscallConn() // nil if that fails
		return socket
	case interface{ NetConn() net.Conn }:
		return Socket(conn.NetConn())
	}
	wrapper := reflect.Indirect(reflect.ValueOf(conn))
	if wrapper.Kind() != reflect.Struct {
		return nil
	}
	field := wrapper.FieldByName("Conn")
	if !field.IsValid() {
		return nil
	}
	inner, _ := field.Interface().(net.Conn)
	return Socket(inner)
}

// DomainAppender returns a function that appends the patterns, such as ":tenant.example.com",
// of the Domain routers that a route was registered through. R is Fiber v3's Route.
func DomainAppender[R any]() func(buf []byte, route *R) []byte {
	hosts, found := reflect.TypeFor[R]().FieldByName("hosts")
	var parts reflect.StructField
	if found && hosts.Type.Kind() == reflect.Slice && hosts.Type.Elem().Kind() == reflect.Struct {
		parts, _ = hosts.Type.Elem().FieldByName("parts")
	}
	if parts.Type != reflect.TypeFor[[]string]() {
		return func(buf []byte, _ *R) []byte { return buf }
	}
	return func(buf []byte, route *R) []byte {
		start, patterns := len(buf), reflect.ValueOf(route).Elem().FieldByIndex(hosts.Index)
		for i := range patterns.Len() {
			labels := patterns.Index(i).FieldByIndex(parts.Index)
			for k := range labels.Len() {
				if len(buf) > start {
					buf = append(buf, '.')
				}
				buf = append(buf, labels.Index(k).String()...)
			}
		}
		return buf
	}
}

// IsFibers reports whether value has a type of Fiber's, as the keys do under which
// its middleware keeps a CSRF token or an expiry in a session.
func IsFibers(value any) bool {
	return value != nil && strings.HasPrefix(reflect.TypeOf(value).PkgPath(), module)
}
