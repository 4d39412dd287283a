package engine

import (
	"errors"
	"fmt"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting"
	"github.com/limiter/limiter/internal/serving/keyfunc"
)

// Options is the part of a Config that is the same for both Fibers. The front
// ends document the fields.
type Options struct {
	counting.Options

	Include, Exclude, Methods, Exempt          []string
	SkipFailedRequests, SkipSuccessfulRequests bool

	Message     string
	ReturnError bool
	Headers     core.Headers

	// These give the meaning of Fiber v3's MaxFunc and DisableHeaders.
	LimitBeforeKey, DisableHeaders bool
}

// Callbacks is the part of a Config that takes Fiber's context.
type Callbacks[C any] struct {
	LimitFunc    func(C) core.Limit
	LimitsFunc   func(C) []core.Limit
	Cost         func(C) int
	Key          keyfunc.Func[C]
	KeyGenerator func(C) string
	Next         func(C) bool
	Failed       func(C, error) bool
	LimitReached func(C) error
}

func (o *Options) refunds() bool { return o.SkipFailedRequests || o.SkipSuccessfulRequests }

func (f *Callbacks[C]) chooses() bool { return f.LimitFunc != nil || f.LimitsFunc != nil }

func (f *Callbacks[C]) check(o *Options) error {
	switch {
	case o.Headers > core.NoHeaders:
		return counting.Invalid("Headers", fmt.Sprint(o.Headers), "use NoHeaders alone, or any of RateLimitHeaders, XRateLimitHeaders and IETFHeaders")
	case f.Key.Append != nil && f.KeyGenerator != nil:
		return counting.Invalid("KeyGenerator", "set together with Key", "keep one of them")
	case f.LimitFunc != nil && f.LimitsFunc != nil:
		return counting.Invalid("LimitsFunc", "set together with LimitFunc", "keep one of them")
	case f.LimitReached != nil && o.ReturnError:
		return counting.Invalid("ReturnError", "set together with LimitReached", "keep one of them")
	case f.Failed != nil && !o.refunds():
		return counting.Invalid("Failed", "set, but nothing asks it", "set SkipSuccessfulRequests or SkipFailedRequests too")
	case o.OnlyIncrements() && (o.refunds() || f.Cost != nil || f.LimitsFunc != nil):
		return counting.Invalid("Counter", "an IncrementFunc", "implement storage.Counter to use Cost, SkipFailedRequests, SkipSuccessfulRequests or several limits")
	}
	return nil
}

// Only returns the one Config that New was given, or the zero one.
func Only[Config any](configs []Config) (config Config) {
	if len(configs) > 1 {
		panic(errors.New("limiter: New takes one Config; call it once for each limit"))
	}
	if len(configs) == 1 {
		return configs[0]
	}
	return config
}
