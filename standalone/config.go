package standalone

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/storage"
)

// Config configures a Limiter. Its fields are those of the middleware's Config that
// are not about HTTP, and mean the same.
type Config struct {
	// Name identifies the counts and labels events. Limiters with the same Name
	// share their counts and blocks in a store. It is required unless LimitEnv is set.
	Name string
	// Max is the number of events in a window. Default: 5.
	Max int
	// Expiration is the window's length, to the millisecond. Default: a minute.
	Expiration time.Duration
	// Window is Expiration as text, such as "15m".
	Window string
	// Limits gives up to eight limits of any kind, in place of Max.
	Limits []Limit
	// LimitEnv names an environment variable, read once, whose value overrides the
	// Config's limits: "60/10s", a list such as "10/s, 1000/month", or "off".
	LimitEnv string
	// Lockout makes a refusal lock the key out for the next of these steps.
	Lockout []time.Duration
	// LimiterMiddleware is FixedWindow{}, the default, or SlidingWindow{}.
	LimiterMiddleware Algorithm

	// RetryAfter fixes the wait that a refusal reports. Default: the true wait.
	RetryAfter time.Duration
	// DryRun counts and reports, but refuses nothing.
	DryRun bool
	// Observer is told of each decision and each storage fault.
	Observer Observer
	// Thresholds are percentages of each limit that has a Period, such as 80 and 100.
	Thresholds []int
	// OnThreshold is called when a key reaches one of Thresholds: by one instance, at most
	// once in a period, and on a goroutine of its own. A failure can lose a call.
	OnThreshold func(Threshold)

	// Storage holds the counts. Default: a table in this process.
	Storage Storage
	// Counter is a backend of your own, in place of Storage.
	Counter storage.Counter
	// Secret keys the hash of stored keys. Instances that share counts need the same one.
	Secret []byte
	// KeyPrefix goes before every stored key. It has at most 28 bytes.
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
}

// Storage is any gofiber/storage driver. The drivers do not import Fiber.
type Storage interface {
	Get(key string) ([]byte, error)
	Set(key string, value []byte, ttl time.Duration) error
}

// Algorithm is [FixedWindow] or [SlidingWindow].
type Algorithm interface{ slides() bool }

// FixedWindow counts in a window that opens with a key's first event.
type FixedWindow struct{}

// SlidingWindow adds the share of the previous window's count that is still in view.
type SlidingWindow struct{}

func (FixedWindow) slides() bool   { return false }
func (SlidingWindow) slides() bool { return true }

var defaultLog = &report.Log{
	Warnf: func(format string, args ...any) { slog.Warn(fmt.Sprintf(format, args...)) },
	Infof: func(format string, args ...any) { slog.Info(fmt.Sprintf(format, args...)) },
}

func (c *Config) options() counting.Options {
	return counting.Options{
		Max: c.Max, Expiration: c.Expiration, Window: c.Window, Limits: c.Limits, LimitEnv: c.LimitEnv, Lockout: c.Lockout, Name: c.Name,
		Sliding:    c.LimiterMiddleware != nil && c.LimiterMiddleware.slides(),
		RetryAfter: c.RetryAfter, DryRun: c.DryRun, Observer: c.Observer, Log: defaultLog,
		Thresholds: c.Thresholds, OnThreshold: c.OnThreshold,
		Storage: c.Storage, Counter: c.Counter, Secret: c.Secret, KeyPrefix: c.KeyPrefix, MaxKeys: c.MaxKeys,
		OnStorageError: c.OnStorageError, StorageTimeout: c.StorageTimeout, Prepay: c.Prepay,
	}
}
