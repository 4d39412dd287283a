package report

import (
	"runtime/debug"
	"sync/atomic"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/watch"
)

// Observer calls the app's Observer, and survives its panics. Dashboards in it
// are set apart, and are reached through taps.
type Observer struct {
	observer core.Observer // nil if there are only dashboards
	watchers []watch.Watcher
	taps     atomic.Pointer[[]watch.Tap] // a shared store can have news before they are set
	log      *Log
	panicked Once
}

// NewObserver returns nil if observer is nil.
func NewObserver(observer core.Observer, log *Log) *Observer {
	if observer == nil {
		return nil
	}
	o := &Observer{log: log}
	o.watchers, o.observer = watch.Split(observer)
	return o
}

// Watched reports whether there is a dashboard. o may be nil.
func (o *Observer) Watched() bool { return o != nil && len(o.watchers) > 0 }

// Enlist shows the limiter to each dashboard.
func (o *Observer) Enlist(limiter watch.Limiter) {
	var taps []watch.Tap
	for _, watcher := range o.watchers {
		taps = append(taps, watcher.Watch(limiter))
	}
	o.taps.Store(&taps)
}

// Taps returns one Tap for each dashboard. o may be nil.
func (o *Observer) Taps() []watch.Tap {
	if o == nil {
		return nil
	}
	if taps := o.taps.Load(); taps != nil {
		return *taps
	}
	return nil
}

// WantsDecisions reports whether anyone but a dashboard observes.
func (o *Observer) WantsDecisions() bool { return o.observer != nil }

// Decision reports a decision to all but the dashboards.
func (o *Observer) Decision(d *core.Decision) {
	if o.observer != nil {
		defer o.survive()
		o.observer.OnDecision(*d)
	}
}

// Storage reports news of the store. A nil Observer does nothing.
func (o *Observer) Storage(e core.StorageEvent) {
	for _, tap := range o.Taps() {
		tap.Storage(e)
	}
	if o != nil && o.observer != nil {
		defer o.survive()
		o.observer.OnStorage(e)
	}
}

func (o *Observer) survive() {
	if p := recover(); p != nil && !o.panicked.Done() {
		o.panicked.Warn(o.log, "the Observer panicked, and counting goes on. Later panics are not logged: %v\n%s", p, debug.Stack())
	}
}
