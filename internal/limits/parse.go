package limiter

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
)

// Unlimited is the Limit of a request that is not counted.
var Unlimited = Limit{Max: unlimited}

const (
	unlimited = math.MinInt
	day       = 24 * time.Hour
	maxWindow = 36525 * day
)

// LimiterHandler is an algorithm: [FixedWindow] or [SlidingWindow].
type LimiterHandler interface {
	// New returns the middleware for config with this algorithm.
	New(config Config) fiber.Handler
	slides() bool
}

// FixedWindow counts in a window that opens with a key's first request. Up to
// twice the limit can pass in a short time across a window's end.
type FixedWindow struct{}

// SlidingWindow adds to the current window's count the share of the previous
// window's that is still in view, which smooths the burst at a window's end.
type SlidingWindow struct{}

// New returns the middleware for config with a fixed window.
func (w FixedWindow) New(config Config) fiber.Handler {
	config.LimiterMiddleware = w
	return New(config)
}

// New returns the middleware for config with a sliding window.
func (w SlidingWindow) New(config Config) fiber.Handler {
	config.LimiterMiddleware = w
	return New(config)
}

func (FixedWindow) slides() bool   { return false }
func (SlidingWindow) slides() bool { return true }

var (
	windowPart  = regexp.MustCompile(`^(\d+(?:\.\d+)?)([a-z]+)`)
	windowUnits = map[string]time.Duration{
		"ms": time.Millisecond, "millisecond": time.Millisecond, "milliseconds": time.Millisecond,
		"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
	}
)

// ParseWindow reads a window such as "500ms", "30s", "15m", "1h30m", "2d" or
// "10 seconds". A bare number is milliseconds. Case and spaces are ignored.
// A window is at least a millisecond and at most 100 years.
func ParseWindow(text string) (time.Duration, error) {
	window, err := parseWindow(text)
	if err != nil {
		return 0, fmt.Errorf("limiter: window %q: %w", text, err)
	}
	return window, nil
}

func parseWindow(text string) (time.Duration, error) {
	rest := squeeze(text)
	if allDigits(rest) {
		rest += "ms"
	}
	var ms float64
	for rest != "" {
		part := windowPart.FindStringSubmatch(rest)
		if part == nil || windowUnits[part[2]] == 0 {
			return 0, errWindow
		}
		n, _ := strconv.ParseFloat(part[1], 64) // too large gives +Inf
		ms += n * float64(windowUnits[part[2]].Milliseconds())
		rest = rest[len(part[0]):]
	}
	if ms < 1 || ms > float64(maxWindow.Milliseconds()) {
		return 0, errors.New("give a window from a millisecond to 100 years, such as 30s or 15m")
	}
	return time.Duration(math.Round(ms)) * time.Millisecond, nil
}

var errWindow = errors.New("write a number and a unit (ms, s, m, h or d), such as 30s or 1h30m")

// parseLimit reads "60/10s", or "60/s".
func parseLimit(text string) (Limit, error) {
	count, window, found := strings.Cut(squeeze(text), "/")
	n, err := strconv.Atoi(count)
	switch {
	case !found || err != nil || n < 1:
		return Limit{}, errors.New("write a positive number of requests and a window, such as 60/10s, or off")
	case allDigits(window):
		return Limit{}, errors.New("give the window a unit, as in 60/10s")
	case windowUnits[window] != 0:
		return Limit{Max: n, Window: windowUnits[window]}, nil
	}
	length, err := parseWindow(window)
	return Limit{Max: n, Window: length}, err
}

func squeeze(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), "")) }

func allDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }

func validWindow(d time.Duration) bool { return time.Millisecond <= d && d <= maxWindow }

func (l *Limiter) limitFor(c *fiber.Ctx) Limit {
	if l.cfg.LimitFunc == nil {
		return Limit{Max: l.cfg.Max, Window: l.cfg.Expiration}
	}
	return l.askLimit(c)
}

// askLimit stands apart so that limitFor inlines.
func (l *Limiter) askLimit(c *fiber.Ctx) Limit { return l.complete(l.cfg.LimitFunc(c)) }

// complete gives a Limit the Config's window where it has no usable one.
func (l *Limiter) complete(limit Limit) Limit {
	if !validWindow(limit.Window) {
		if given := limit.Window; given != 0 {
			l.limitWarning.Do(func() {
				warn("%q was given a Limit whose Window is %v, and uses %v instead; give a duration such as 60*time.Second", l.counter.Name, given, l.cfg.Expiration)
			})
		}
		limit.Window = l.cfg.Expiration
	}
	return limit
}

func (l *Limiter) costOf(c *fiber.Ctx) int {
	if l.cfg.Cost != nil {
		if cost := l.cfg.Cost(c); cost >= 0 {
			return cost
		}
	}
	return 1
}
