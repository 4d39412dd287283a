package limiter

import (
	"fmt"
	"reflect"
	"strconv"
	"sync"

	"github.com/gofiber/fiber/v2"
)

// localReader reads an ID from a request's locals.
type localReader struct {
	local   any
	warning sync.Once
}

// appendID appends nothing where there is no ID.
func (r *localReader) appendID(c *fiber.Ctx, buf []byte) (key []byte, usable bool) {
	value := c.Locals(r.local)
	if key, usable = appendID(buf, reflect.ValueOf(value)); !usable {
		r.warning.Do(func() {
			warn("the local %#v holds a %T, which cannot be an ID, so such requests count by address; "+
				"store the ID itself there, or use ByFunc", r.local, value)
		})
	}
	return key, usable
}

// appendID writes IDs as text, so that 42, "42" and a JWT's 42.0 are one user.
func appendID(buf []byte, v reflect.Value) (key []byte, usable bool) {
	switch kind := v.Kind(); {
	case kind == reflect.Invalid || kind == reflect.Pointer && v.IsNil():
		return buf, true
	case kind == reflect.String:
		return append(buf, v.String()...), true
	case v.CanInt():
		return strconv.AppendInt(buf, v.Int(), 10), true
	case v.CanUint():
		return strconv.AppendUint(buf, v.Uint(), 10), true
	case v.CanFloat():
		return strconv.AppendFloat(buf, v.Float(), 'f', -1, v.Type().Bits()), true
	}
	if id, ok := reflect.TypeAssert[fmt.Stringer](v); ok {
		return append(buf, id.String()...), true
	}
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		return appendID(buf, v.Elem())
	case (kind == reflect.Slice || kind == reflect.Array) && v.Type().Elem().Kind() == reflect.Uint8:
		for i := range v.Len() {
			buf = append(buf, byte(v.Index(i).Uint()))
		}
		return buf, true
	}
	return buf, false
}
