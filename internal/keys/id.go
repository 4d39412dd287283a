package keys

import (
	"fmt"
	"reflect"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/report"
)

// localReader reads an ID from a request's locals.
type localReader struct {
	local   any
	log     *report.Log
	warning report.Once
}

// appendID appends nothing where there is no ID.
func (r *localReader) appendID(ctx *fasthttp.RequestCtx, buf []byte) (key []byte, usable bool) {
	value := ctx.UserValue(r.local)
	key, usable = appendID(buf, reflect.ValueOf(value))
	if !usable && !r.warning.Done() {
		r.warning.Warn(r.log, "the local %#v holds a %T, which cannot be an ID, so such requests count by address. "+
			"Store the ID itself there, or use ByFunc", r.local, value)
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

type claims interface{ GetSubject() (string, error) }

// SubjectOf returns a function that reads the subject of a *jwt.Token. It finds
// the Claims field by reflection, so that users without JWTs need no JWT module.
func SubjectOf[Token any]() func(*Token) string {
	t := reflect.TypeFor[Token]()
	var field reflect.StructField
	if t.Kind() == reflect.Struct {
		field, _ = t.FieldByName("Claims")
	}
	if field.Type == nil || !field.Type.Implements(reflect.TypeFor[claims]()) {
		misuse("BySubject was given a function that returns a *%v: give jwtware.FromContext", t)
	}
	return func(token *Token) (subject string) {
		if token == nil {
			return ""
		}
		if c, ok := reflect.ValueOf(token).Elem().FieldByIndex(field.Index).Interface().(claims); ok {
			subject, _ = c.GetSubject() // a claim of another type is no subject
		}
		return subject
	}
}
