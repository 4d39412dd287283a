package keyfunc

import (
	"reflect"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/keys"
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
	key, usable = keys.AppendID(buf, reflect.ValueOf(value))
	if !usable && !r.warning.Done() {
		r.warning.Warn(r.log, "the local %#v holds a %T, which cannot be an ID, so such requests count by address. "+
			"Store the ID itself there, or use ByFunc", r.local, value)
	}
	return key, usable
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
		keys.Misuse("BySubject was given a function that returns a *%v: give jwtware.FromContext", t)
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
