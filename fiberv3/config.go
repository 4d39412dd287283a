package limiter

import (
	"cmp"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/serving/engine"
	"github.com/limiter/limiter/storage"
)

// Config configures a limiter. The zero Config admits 5 requests a minute from
// each address. Most apps set only Max, Window and Key, and to share the limit between
// instances, Storage and Name.
//
// Where two options do one job, set one of them:
//
//   - Window is text, and Expiration is a [time.Duration].
//   - Max is one plain window. Limits is for more, or for another kind of [core.Limit].
//   - LimitsFunc suits any plan. LimitFunc is for plans that are always one limit.
//   - Key is the one to use. KeyGenerator is for Configs from Fiber's own limiter.
//   - ReturnError suits an app with one error format. LimitReached changes one limiter's 429.
//   - Storage takes a gofiber/storage driver, and Counter any other backend.
type Config struct {
	// Max is the number of requests in a window. Default: 5.
	Max int
	// Expiration is the window's length, to the millisecond. Default: a minute.
	Expiration time.Duration
	// Window is Expiration as text, such as "15m": see [ParseWindow].
	Window string
	// Limits gives up to eight limits of any kind, in place of Max. A request must
	// fit all of them. If one refuses it, it uses none.
	Limits []Limit
	// LimitEnv names an environment variable, read once, whose value overrides the
	// Config's limits and what its callbacks return: "60/10s", a list such as
	// "10/s, 1000/month", or "off". If it is unset or empty and the Config gives no
	// limit either, there is no limit.
	LimitEnv string
	// LimitFunc chooses the limit for each request, in place of Max. Like Cost, it
	// is called only for a request that has a key. Its zero Limit refuses the request.
	LimitFunc func(fiber.Ctx) Limit
	// LimitsFunc is LimitFunc for several limits. An empty list means the Config's
	// Limits or Max, and the default Max if it has neither. [Unlimited] means no limit.
	LimitsFunc func(fiber.Ctx) []Limit
	// Lockout makes a refusal lock the key out for the next of these steps. The last
	// step repeats. A key takes the next step only after it has been admitted again,
	// and the steps are forgotten a day after the last lockout ends.
	Lockout []time.Duration
	// Cost is what a request uses up. A cost of 0 is free. A negative cost is
	// treated as 1. Default: 1.
	Cost func(fiber.Ctx) int
	// LimiterMiddleware is FixedWindow{}, the default, or SlidingWindow{}.
	LimiterMiddleware Handler
	// Name identifies the counters and labels events. Limiters with the same
	// Name share their counts and blocks in a store. Default:
	// LimitEnv, else where the limiter is mounted.
	Name string

	// Key says what a request is counted by. A request without a key passes.
	// Default: the address, else the User-Agent, else one shared count.
	Key KeyFunc
	// KeyGenerator stands in for Key, as in Fiber's own limiter. Every string is a key,
	// the empty one too. In new code, use Key with ByFunc.
	KeyGenerator func(fiber.Ctx) string

	// Include lists the paths to limit: exact, or prefixes ending in "*".
	// Default: every path.
	Include []string
	// Exclude lists paths not to limit, and wins over Include.
	Exclude []string
	// Methods lists the methods to limit. GET covers HEAD. Default: all.
	Methods []string
	// Exempt lists client addresses and CIDR ranges that are never limited.
	Exempt []string
	// Next skips the limiter when it returns true. Unlike Unlimited, it skips blocks too.
	Next func(fiber.Ctx) bool

	// SkipFailedRequests gives a hit back if the request fails.
	SkipFailedRequests bool
	// SkipSuccessfulRequests gives a hit back if the request succeeds.
	SkipSuccessfulRequests bool
	// Failed says whether a request failed, given the handler's error. A panic
	// always is a failure. Default: the status will be 400 or above.
	Failed func(fiber.Ctx, error) bool

	// Message is the "error" in a refusal's body. Default: "Too Many Requests".
	Message string
	// RetryAfter fixes the wait that a refusal reports. Default: the true wait.
	RetryAfter time.Duration
	// LimitReached writes a refusal in place of the JSON body. The status and
	// headers are already set, and [ResultOf] has the figures.
	LimitReached fiber.Handler
	// ReturnError returns the 429 and the 503 as a *fiber.Error, with their
	// headers set, for the app's ErrorHandler to write.
	ReturnError bool
	// Headers chooses the rate-limit headers. Default: [RateLimitHeaders].
	Headers Headers
	// DryRun counts and reports, but refuses nothing and sends no headers.
	DryRun bool
	// Observer is told of each decision and each storage fault.
	Observer Observer
	// Thresholds are percentages of each limit that has a Period, such as 80 and 100.
	Thresholds []int
	// OnThreshold is called when a key reaches one of Thresholds: by one instance, at most
	// once in a period, and on a goroutine of its own. A failure can lose a call.
	OnThreshold func(Threshold)

	// Storage holds the counters. Default: a table in this process, which
	// Prefork children share.
	Storage fiber.Storage
	// Counter is a backend of your own, in place of Storage.
	Counter storage.Counter
	// Secret keys the hash, so that someone who can read the store cannot test
	// guessed keys. Instances that share counters need the same one.
	Secret []byte
	// KeyPrefix goes before every stored key, for a Redis ACL or for environments
	// that share a store. It has at most 28 bytes.
	KeyPrefix string
	// MaxKeys bounds the in-process table. Default: 1,048,576.
	MaxKeys int
	// OnStorageError says what happens when the store fails. Default: [FailLocal].
	OnStorageError Policy
	// StorageTimeout is how long the store has to answer. Default: a second.
	StorageTimeout time.Duration
	// Prepay admits a busy key in this process, from units that it has taken from the
	// store in advance. The limit is never passed, but up to 1% of it can be refused
	// early, and a block or a reset from another instance can take a second.
	Prepay bool

	// The rest mean what they mean in Fiber v3's own limiter. In new code, use LimitFunc and Headers.

	// MaxFunc chooses Max for each request. 0 skips the limiter, and a negative
	// number refuses the request.
	MaxFunc func(fiber.Ctx) int
	// ExpirationFunc chooses the window's length. 0 or less means the Config's.
	// A key has one counter, and a running window keeps the length it opened with.
	ExpirationFunc func(fiber.Ctx) time.Duration
	// DisableHeaders sends no rate-limit headers, and no Retry-After.
	DisableHeaders bool
	// DisableValueRedaction has no effect, because keys are never logged.
	DisableValueRedaction bool
}

func (c *Config) options() *engine.Options {
	return &engine.Options{
		Options: counting.Options{
			Max: c.Max, Expiration: c.Expiration, Window: c.Window, Limits: c.Limits, LimitEnv: c.LimitEnv, Lockout: c.Lockout, Name: c.Name,
			Sliding:    c.LimiterMiddleware != nil && c.LimiterMiddleware.slides(),
			RetryAfter: c.RetryAfter, DryRun: c.DryRun, Observer: c.Observer, OneCounter: c.ExpirationFunc != nil,
			Thresholds: c.Thresholds, OnThreshold: c.OnThreshold,
			Storage: c.Storage, Counter: c.Counter, Secret: c.Secret, KeyPrefix: c.KeyPrefix, MaxKeys: c.MaxKeys,
			OnStorageError: c.OnStorageError, StorageTimeout: c.StorageTimeout, Prepay: c.Prepay,
		},
		Include: c.Include, Exclude: c.Exclude, Methods: c.Methods, Exempt: c.Exempt,
		SkipFailedRequests: c.SkipFailedRequests, SkipSuccessfulRequests: c.SkipSuccessfulRequests,
		Message: c.Message, ReturnError: c.ReturnError, Headers: c.Headers,
		LimitBeforeKey: c.MaxFunc != nil, DisableHeaders: c.DisableHeaders,
	}
}

func (c *Config) callbacks() engine.Callbacks[fiber.Ctx] {
	return engine.Callbacks[fiber.Ctx]{
		LimitFunc: c.limitFunc(), LimitsFunc: c.LimitsFunc, Cost: c.Cost, Key: unseal(c.Key)[0], KeyGenerator: c.KeyGenerator,
		Next: c.Next, Failed: c.Failed, LimitReached: c.LimitReached,
	}
}

func (c *Config) check() error {
	if (c.LimitFunc != nil || c.LimitsFunc != nil || len(c.Limits) > 0) && (c.MaxFunc != nil || c.ExpirationFunc != nil) {
		return counting.Invalid("MaxFunc or ExpirationFunc", "set together with LimitFunc, LimitsFunc or Limits", "choose the whole Limit in one place")
	}
	return nil
}

// limitFunc makes a LimitFunc of MaxFunc and ExpirationFunc.
func (c *Config) limitFunc() func(fiber.Ctx) Limit {
	maxOf, windowOf, fixedMax := c.MaxFunc, c.ExpirationFunc, cmp.Or(c.Max, limits.DefaultMax)
	if maxOf == nil && windowOf == nil {
		return c.LimitFunc
	}
	return func(ctx fiber.Ctx) Limit {
		limit := Limit{Max: fixedMax}
		if maxOf != nil {
			limit.Max = max(maxOf(ctx), -1)
		}
		if limit.Max == 0 {
			return Unlimited
		}
		if windowOf != nil {
			limit.Window = max(windowOf(ctx), 0)
		}
		return limit
	}
}
