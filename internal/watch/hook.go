package watch

import (
	"reflect"
	"slices"

	"github.com/limiter/limiter/core"
)

// Hook makes the Observer that embeds it a Watcher, with no method that users see.
type Hook struct {
	owner   core.Observer
	watcher Watcher
}

// NewHook returns the Hook for owner to embed.
func NewHook(owner core.Observer, watcher Watcher) Hook { return Hook{owner, watcher} }

func (h *Hook) watchHook() *Hook { return h }

// Split takes the Watchers out of an Observer. rest is nil if nothing is left.
func Split(observer core.Observer) (watchers []Watcher, rest core.Observer) {
	var others []core.Observer
	for _, o := range flatten(observer) {
		watcher := watcherOf(o)
		switch {
		case watcher == nil:
			others = append(others, o)
		case !slices.Contains(watchers, watcher):
			watchers = append(watchers, watcher)
		}
	}
	switch len(others) {
	case 0:
		return watchers, nil
	case 1:
		return watchers, others[0]
	}
	return watchers, core.Observers(others...)
}

func flatten(observer core.Observer) (all []core.Observer) {
	list, ok := observer.(interface{ Members() []core.Observer })
	if !ok {
		return []core.Observer{observer}
	}
	for _, member := range list.Members() {
		all = append(all, flatten(member)...)
	}
	return all
}

// watcherOf returns nil for a user's type that embeds a dashboard, whose own
// methods must still be called.
func watcherOf(observer core.Observer) Watcher {
	hooked, ok := observer.(interface{ watchHook() *Hook })
	if !ok || reflect.ValueOf(observer).IsZero() || hooked.watchHook().owner != observer {
		return nil
	}
	return hooked.watchHook().watcher
}
