package limiter

import (
	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/extractors"

	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/serving/keyfunc"
)

// ByIdentity counts by the user or API key that Fiber's sign-in middleware has
// accepted. Pass the function that reads it, such as
// basicauth.UsernameFromContext or keyauth.TokenFromContext. A request for which
// it returns "" passes. [UserKey] reaches the same counter.
func ByIdentity(fromContext func(ctx any) string) KeyFunc {
	keyfunc.Require("ByIdentity", fromContext != nil)
	return keyFunc(by.Identity(func(c fiber.Ctx) string { return fromContext(c) }))
}

// BySubject counts by the "sub" claim of the token that the JWT middleware has
// verified. Pass jwtware.FromContext. A request without one passes. [UserKey]
// reaches the same counter.
func BySubject[Token any](fromContext func(ctx any) *Token) KeyFunc {
	keyfunc.Require("BySubject", fromContext != nil)
	subjectOf := keyfunc.SubjectOf[Token]()
	return keyFunc(by.Identity(func(c fiber.Ctx) string { return subjectOf(fromContext(c)) }))
}

// ByExtractor counts by the value that an extractor finds. A request without one
// passes. Nothing has checked that value, so an invented one is a new key.
// [CustomKey] reaches the same counter.
func ByExtractor(extractor extractors.Extractor) KeyFunc {
	keyfunc.Require("ByExtractor", extractor.Extract != nil)
	return keyFunc(keyfunc.New(keys.CustomKind, func(c fiber.Ctx, buf []byte) ([]byte, bool) {
		found, err := extractors.Resolve(extractor, c)
		if err != nil || found.Value == "" {
			return buf, false
		}
		buf = keys.StartCustom(buf)
		switch found.Source {
		case extractors.SourceHeader:
			return keys.HeaderSpelling(found.Key)(buf, found.Value), true
		case extractors.SourceParam:
			return keys.AppendParam(buf, found.Value, true), true
		case extractors.SourceCookie:
			return keys.AppendSession(buf, found.Key, found.Value), true
		}
		return append(buf, found.Value...), true
	}))
}
