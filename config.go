package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/log"

	"github.com/limiter/limiter/storage"
)

// Config configures a limiter. The zero Config admits 5 requests a minute from
// each address.
type Config struct {
	// Max is the number of requests in a window. Default: 5.
	Max int
	// Expiration is the window's length, to the millisecond. Default: a minute.
	Expiration time.Duration
	// Window is Expiration as text, such as "15m": see [ParseWindow].
	Window string
	// LimitEnv names an environment variable, read once, whose value ("60/10s",
	// or "off") overrides Max and the window. If it is unset or empty and there
	// is no Max or LimitFunc, there is no limit.
	LimitEnv string
	// LimitFunc chooses the limit for each request, in place of Max. Like Cost, it
	// is called only for a request that has a key.
	LimitFunc func(*fiber.Ctx) Limit
	// Cost is what a request uses up. 0 is free, and less counts as 1. Default: 1.
	Cost func(*fiber.Ctx) int
	// LimiterMiddleware is FixedWindow{}, the default, or SlidingWindow{}.
	LimiterMiddleware LimiterHandler
	// Name identifies the counters and labels events. Limiters with the same
	// Name, algorithm and window share their counters in a store. Default:
	// LimitEnv, else where the limiter is mounted.
	Name string

	// Key says what a request is counted by. A request without a key passes.
	// Default: the address, else the User-Agent, else one shared count.
	Key KeyFunc
	// KeyGenerator can stand in for Key. Every string is a key, the empty one too.
	KeyGenerator func(*fiber.Ctx) string

	// Include lists the paths to limit: exact, or prefixes ending in "*".
	// Default: every path.
	Include []string
	// Exclude lists paths not to limit, and wins over Include.
	Exclude []string
	// Methods lists the methods to limit. GET covers HEAD. Default: all.
	Methods []string
	// Exempt lists client addresses and CIDR ranges that are never limited.
	Exempt []string
	// Next skips the limiter when it returns true.
	Next func(*fiber.Ctx) bool

	// SkipFailedRequests gives a hit back if the request fails.
	SkipFailedRequests bool
	// SkipSuccessfulRequests gives a hit back if the request succeeds.
	SkipSuccessfulRequests bool
	// Failed says whether a request failed, given the handler's error. A panic
	// always is a failure. Default: the status will be 400 or above.
	Failed func(*fiber.Ctx, error) bool

	// Message is the "error" in a refusal's body. Default: "Too Many Requests".
	Message string
	// RetryAfter fixes the wait that a refusal reports. Default: the true wait.
	RetryAfter time.Duration
	// LimitReached writes a refusal in place of the JSON body. The status and
	// headers are already set, and [ResultOf] has the figures.
	LimitReached fiber.Handler
	// Headers chooses the rate-limit headers. Default: [RateLimitHeaders].
	Headers Headers
	// DryRun counts and reports, but refuses nothing and sends no headers.
	DryRun bool
	// Observer is told of each decision and each storage fault.
	Observer Observer

	// Storage holds the counters. Default: a table in this process, which
	// Prefork children share.
	Storage fiber.Storage
	// Counter is a backend of your own, in place of Storage.
	Counter storage.Counter
	// Secret keys the hash, so that someone who can read the store cannot test
	// guessed keys. Instances that share counters need the same one.
	Secret []byte
	// MaxKeys bounds the in-process table. Default: 1,048,576.
	MaxKeys int
	// OnStorageError says what happens when the store fails. Default: [FailLocal].
	OnStorageError Policy
	// StorageTimeout is how long the store has to answer. Default: 250 ms.
	StorageTimeout time.Duration
}

// Policy says what a limiter does while its store fails.
type Policy uint8

const (
	// FailLocal counts in this process, going on from the store's last count.
	FailLocal Policy = iota
	// FailOpen admits every request.
	FailOpen
	// FailClosed answers 503, with the code [CodeUnavailable].
	FailClosed
)

// settings is a checked Config with its defaults filled in. Of the Config's
// slices it keeps only what it has made from them.
type settings struct {
	Config
	scope
	off     bool
	sliding bool
	refunds bool
	secret  string
	body    string // a refusal, up to the number of seconds
}

func invalid(field, value, mend string) error {
	return fmt.Errorf("limiter: Config.%s is %s: %s", field, value, mend)
}

func warn(format string, args ...any) { log.Warnf("limiter: "+format, args...) }

func (c *Config) name() string {
	return cmp.Or(strings.TrimSpace(c.Name), strings.TrimSpace(c.LimitEnv))
}

func (c Config) resolve() (settings, error) {
	s := settings{Config: c, refunds: c.SkipFailedRequests || c.SkipSuccessfulRequests, secret: string(c.Secret)}
	s.sliding = c.LimiterMiddleware != nil && c.LimiterMiddleware.slides()
	if err := errors.Join(s.check(), s.resolveLimit(), s.compile(&c)); err != nil {
		return s, err
	}
	s.Include, s.Exclude, s.Methods, s.Exempt, s.Secret = nil, nil, nil, nil, nil

	s.Name = c.name()
	s.Headers = cmp.Or(c.Headers, RateLimitHeaders)
	if c.DryRun {
		s.Headers = NoHeaders
	}
	s.MaxKeys = cmp.Or(c.MaxKeys, 1<<20)
	s.StorageTimeout = cmp.Or(c.StorageTimeout, 250*time.Millisecond)
	s.body = bodyStart(cmp.Or(c.Message, "Too Many Requests"), CodeRateLimited)
	if c.Failed == nil {
		s.Failed = failedByStatus
	}
	if generate := c.KeyGenerator; generate != nil {
		s.Key = ByFunc(func(c *fiber.Ctx) (string, bool) { return generate(c), true })
	} else if c.Key == nil {
		s.Key = defaultKey
	}
	return s, nil
}

func (s *settings) check() error {
	_, increments := s.Counter.(storage.IncrementFunc)
	switch {
	case s.Max < 0:
		return invalid("Max", fmt.Sprint(s.Max), "give the number of requests in a window, or 0 for the default of 5")
	case s.MaxKeys < 0:
		return invalid("MaxKeys", fmt.Sprint(s.MaxKeys), "give a positive bound, or 0 for the default")
	case s.RetryAfter != 0 && s.RetryAfter < time.Millisecond:
		return invalid("RetryAfter", s.RetryAfter.String(), "give a duration such as 30*time.Second, or 0 for the true wait")
	case s.StorageTimeout != 0 && s.StorageTimeout < time.Millisecond:
		return invalid("StorageTimeout", s.StorageTimeout.String(), "give a duration such as 100*time.Millisecond, or 0 for the default")
	case s.OnStorageError > FailClosed:
		return invalid("OnStorageError", fmt.Sprint(s.OnStorageError), "use FailLocal, FailOpen or FailClosed")
	case s.Headers > NoHeaders:
		return invalid("Headers", fmt.Sprint(s.Headers), "use NoHeaders alone, or any of RateLimitHeaders, XRateLimitHeaders and IETFHeaders")
	case s.Key != nil && s.KeyGenerator != nil:
		return invalid("KeyGenerator", "set together with Key", "keep one of them")
	case s.Storage != nil && s.Counter != nil:
		return invalid("Counter", "set together with Storage", "keep one of them")
	case holdsNil(reflect.ValueOf(s.Storage)):
		return invalid("Storage", fmt.Sprintf("a nil %T", s.Storage), "open the store first, or leave the field out")
	case holdsNil(reflect.ValueOf(s.Counter)):
		return invalid("Counter", fmt.Sprintf("a nil %T", s.Counter), "make the Counter first, or leave the field out")
	case s.Failed != nil && !s.refunds:
		return invalid("Failed", "set, but nothing asks it", "set SkipSuccessfulRequests or SkipFailedRequests too")
	case increments && (s.sliding || s.refunds || s.Cost != nil):
		return invalid("Counter", "an IncrementFunc", "implement storage.Counter to use SlidingWindow, Cost, SkipFailedRequests or SkipSuccessfulRequests")
	}
	return nil
}

func holdsNil(v reflect.Value) bool {
	return (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// resolveLimit settles Max and Expiration.
func (s *settings) resolveLimit() (err error) {
	switch {
	case s.Window != "" && s.Expiration != 0:
		return invalid("Window", fmt.Sprintf("%q while Expiration is %v", s.Window, s.Expiration), "keep one of them")
	case s.Window != "":
		if s.Expiration, err = parseWindow(s.Window); err != nil {
			return invalid("Window", fmt.Sprintf("%q", s.Window), err.Error())
		}
	case s.Expiration == 0:
		s.Expiration = time.Minute
	case !validWindow(s.Expiration):
		return invalid("Expiration", s.Expiration.String(), "give a duration from a millisecond to 100 years, such as 60*time.Second")
	}

	name := strings.TrimSpace(s.LimitEnv)
	if strings.Contains(name, "=") {
		return invalid("LimitEnv", fmt.Sprintf("%q", s.LimitEnv), "give the variable's name alone")
	}
	switch value := strings.TrimSpace(os.Getenv(name)); {
	case strings.EqualFold(value, "off"):
		s.off = true
	case value != "":
		limit, err := parseLimit(value)
		if err != nil {
			return invalid("LimitEnv", fmt.Sprintf("%s, whose value is %q", name, value), err.Error())
		}
		s.Max, s.Expiration = limit.Max, limit.Window
	case name != "" && s.Max == 0 && s.LimitFunc == nil:
		warn("%s is not set, so this limit is off; set it to a limit such as 60/10s, or to off", name)
		s.off = true
	}
	s.Max = cmp.Or(s.Max, 5)
	if s.off {
		s.Max, s.LimitFunc = unlimited, nil
	}
	return nil
}
