package keys

import (
	"fmt"
	"reflect"
	"strconv"
)

// AppendID writes IDs as text, so that 42, "42" and a JWT's 42.0 are one user.
func AppendID(buf []byte, v reflect.Value) (key []byte, usable bool) {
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
		return AppendID(buf, v.Elem())
	case (kind == reflect.Slice || kind == reflect.Array) && v.Type().Elem().Kind() == reflect.Uint8:
		for i := range v.Len() {
			buf = append(buf, byte(v.Index(i).Uint()))
		}
		return buf, true
	}
	return buf, false
}
