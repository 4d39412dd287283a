// Package report calls the app's logger and Observer.
package report

import (
	"runtime/debug"
	"sync/atomic"

	"github.com/limiter/limiter/core"
)

// Log is the logger of one version of Fiber.
type Log struct {
	Warnf, Infof func(format string, args ...any)
}

// Warn logs a fault. The text says how to fix it, and never holds a key.
func (l *Log) Warn(format string, args ...any) { l.Warnf("limiter: "+format, args...) }

// Info logs good news.
func (l *Log) Info(format string, args ...any) { l.Infof("limiter: "+format, args...) }

// Once is a warning that is logged only the first time.
type Once struct{ done atomic.Bool }

// Done reports whether the warning has been logged.
func (o *Once) Done() bool { return o.done.Load() }

// Warn logs the warning, unless that has been done.
func (o *Once) Warn(log *Log, format string, args ...any) {
	if !o.done.Swap(true) {
		log.Warn(format, args...)
	}
}

// Observer calls the app's Observer, and survives its panics.
type Observer struct {
	observer core.Observer
	log      *Log
	panicked Once
}

// NewObserver returns nil if observer is nil.
func NewObserver(observer core.Observer, log *Log) *Observer {
	if observer == nil {
		return nil
	}
	return &Observer{observer: observer, log: log}
}

// Decision reports a decision.
func (o *Observer) Decision(d *core.Decision) {
	defer o.survive()
	o.observer.OnDecision(*d)
}

// Storage reports news of the store. A nil Observer does nothing.
func (o *Observer) Storage(e core.StorageEvent) {
	if o != nil {
		defer o.survive()
		o.observer.OnStorage(e)
	}
}

func (o *Observer) survive() {
	if p := recover(); p != nil && !o.panicked.Done() {
		o.panicked.Warn(o.log, "the Observer panicked, and counting goes on. Later panics are not logged: %v\n%s", p, debug.Stack())
	}
}
