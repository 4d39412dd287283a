package inspect

import (
	"net"
	"reflect"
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
