package limiter

import (
	"slices"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/session"

	"github.com/limiter/limiter/internal/serving/inspect"
)

// ByStoredSession counts by the session that Fiber's session middleware has found
// in its store, if the app has put something in it. That middleware gives anyone an
// empty session, so such a request has no key: add FirstOf with ByIP to limit those.
// A session that begins with a refused request is not kept.
// CustomKey(id) reaches the same counter.
func ByStoredSession() KeyFunc {
	return ByFunc(func(c fiber.Ctx) (string, bool) {
		s := session.FromContext(c)
		if s == nil {
			return "", false
		}
		if s.Fresh() {
			c.RequestCtx().SetUserValue(sawFreshSession{}, true)
			return "", false
		}
		return s.ID(), slices.ContainsFunc(s.Keys(), func(key any) bool { return !inspect.IsFibers(key) })
	})
}

// sawFreshSession marks a request whose session would become a new budget if it were saved.
type sawFreshSession struct{}

func dropFreshSession(c fiber.Ctx) {
	if c.RequestCtx().UserValue(sawFreshSession{}) == nil {
		return
	}
	if s := session.FromContext(c); s != nil && s.Fresh() {
		_ = s.Destroy() // even if the store fails, the session is not saved
	}
}
