package limiter

import (
	"cmp"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/standalone"
)

// Unlimited is the Limit of a request that is not counted. Only a block refuses it.
var Unlimited = standalone.Unlimited

// Handler is an algorithm: [FixedWindow] or [SlidingWindow].
type Handler interface {
	// New returns the middleware for config with this algorithm.
	New(config *Config) fiber.Handler
	slides() bool
}

// LimiterHandler is the name that [Handler] has for Fiber v2.
type LimiterHandler = Handler

// FixedWindow counts in a window that opens with a key's first request. Up to
// twice the limit can pass in a short time across a window's end.
type FixedWindow struct{}

// AtomicFixedWindow is a name that Fiber's own limiter has from v3.8. Here
// [FixedWindow] is atomic already.
type AtomicFixedWindow = FixedWindow

// SlidingWindow adds to the current window's count the share of the previous
// window's that is still in view, which smooths the burst at a window's end.
type SlidingWindow struct{}

// New returns the middleware for config with a fixed window.
func (w FixedWindow) New(config *Config) fiber.Handler { return newWith(w, config) }

// New returns the middleware for config with a sliding window.
func (w SlidingWindow) New(config *Config) fiber.Handler { return newWith(w, config) }

func newWith(algorithm Handler, config *Config) fiber.Handler {
	own := *cmp.Or(config, new(Config))
	own.LimiterMiddleware = algorithm
	return New(own)
}

func (FixedWindow) slides() bool   { return false }
func (SlidingWindow) slides() bool { return true }

// ParseWindow reads a window such as "500ms", "30s", "15m", "1h30m", "2d" or
// "10 seconds". A bare number is milliseconds. Case and spaces are ignored, except
// that "1M" to "12M" are errors, because they could mean months. A window is at
// least a millisecond and at most 100 years.
func ParseWindow(text string) (time.Duration, error) { return counting.ParseWindow(text) }
