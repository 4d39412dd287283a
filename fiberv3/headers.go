package limiter

import (
	"github.com/gofiber/fiber/v3"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/serving/engine"
)

// Headers is a set of rate-limit headers. Sets combine with |. Retry-After is
// on every refusal, whatever the set, unless Config.DisableHeaders is true. See [core.Headers].
type Headers = core.Headers

const (
	// RateLimitHeaders are RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset.
	RateLimitHeaders = core.RateLimitHeaders
	// XRateLimitHeaders are the same three with "X-" in front, as Fiber's own limiter sends.
	XRateLimitHeaders = core.XRateLimitHeaders
	// IETFHeaders are RateLimit-Policy and RateLimit, with an item for each limit.
	IETFHeaders = core.IETFHeaders
	// NoHeaders sends none.
	NoHeaders = core.NoHeaders
)

// The "code" in a JSON answer.
const (
	// CodeRateLimited comes with status 429.
	CodeRateLimited = core.CodeRateLimited
	// CodeTooLarge comes with status 429 and no Retry-After, for a cost above the whole limit.
	CodeTooLarge = core.CodeTooLarge
	// CodeUnavailable comes with status 503, under [FailClosed].
	CodeUnavailable = core.CodeUnavailable
)

// ResultOf returns the figures behind the headers: the Result of the last limiter
// that counted this request, if any did. It works in a handler, in LimitReached,
// in the ErrorHandler, and in outer middleware after Next.
func ResultOf(c fiber.Ctx) (Result, bool) { return engine.ResultOf(c.RequestCtx()) }
