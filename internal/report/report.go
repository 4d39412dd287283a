// Package report calls the app's logger and Observer.
package report

import "sync/atomic"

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
