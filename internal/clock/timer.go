package clock

import (
	"context"
	"runtime"
	"time"
	"weak"
)

// Steps is how many steps make up a timeout.
const Steps = 10

// Step calls f after d, once every goroutine that was ready by then has had a
// turn. A timeout counted in such steps measures the store and not this process:
// when the process is short of CPU, the steps are as late as the answers. A
// plain timer would not do, because its goroutine jumps the run queue.
func Step(d time.Duration, f func()) {
	time.AfterFunc(d, func() {
		runtime.Gosched()
		f()
	})
}

// WithTimeout is like context.WithTimeoutCause, but counts the time in steps.
func WithTimeout(parent context.Context, timeout time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	left := Steps
	var step func()
	step = func() {
		left--
		if left == 0 {
			cancel(cause)
		} else if ctx.Err() == nil {
			Step(timeout/Steps, step)
		}
	}
	Step(timeout/Steps, step)
	return ctx, func() { cancel(nil) }
}

// WhileUsed calls f with owner after d, unless owner has become garbage. Work
// that repeats in this way ends with its limiter, which therefore needs no Close.
func WhileUsed[T any](owner *T, d time.Duration, f func(*T)) {
	pointer := weak.Make(owner)
	time.AfterFunc(d, func() {
		if owner := pointer.Value(); owner != nil {
			f(owner)
		}
	})
}
