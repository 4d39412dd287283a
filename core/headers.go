package core

// Headers is a set of rate-limit headers. Sets combine with |. Retry-After is
// on every refusal, whatever the set.
type Headers uint8

const (
	// RateLimitHeaders are RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset.
	RateLimitHeaders Headers = 1 << iota
	// XRateLimitHeaders are the same three with "X-" in front, as Fiber's own limiter sends.
	XRateLimitHeaders
	// IETFHeaders are RateLimit-Policy and RateLimit, with an item for each limit.
	IETFHeaders
	// NoHeaders sends none.
	NoHeaders
)

// The "code" in a JSON answer.
const (
	// CodeRateLimited comes with status 429.
	CodeRateLimited = "RATE_LIMITED"
	// CodeTooLarge comes with status 429 and no Retry-After, for a cost above the whole limit.
	CodeTooLarge = "REQUEST_TOO_LARGE"
	// CodeUnavailable comes with status 503, under [FailClosed].
	CodeUnavailable = "RATE_LIMIT_UNAVAILABLE"
)
