package inspect

import (
	"reflect"

	"github.com/valyala/fasthttp"
)

var parsedField, hasParsedField = reflect.TypeFor[fasthttp.RequestHeader]().FieldByName("cookiesCollected")

// CookiesParsed reports whether fasthttp has parsed a request's cookies. Nothing
// exported does. A wrong no costs only an allocation.
func CookiesParsed(h *fasthttp.RequestHeader) bool {
	return hasParsedField && reflect.ValueOf(h).Elem().FieldByIndex(parsedField.Index).Bool()
}
