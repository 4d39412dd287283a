// Package board is the dashboard, for either Fiber.
package board

import (
	"fmt"
	"slices"
	"sync"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/watch"
)

const maxLimiters = 512

// hook hides the embedded field from the front ends' users.
type hook = watch.Hook

// Board is a core.Observer with a page. Its memory does not grow with traffic:
// it keeps five minutes of totals for at most 512 limiters, 2,048 candidates for
// the most refused keys, 50 rows of latest refusals and 20 outages.
type Board struct {
	hook
	memory *memory

	mu       sync.Mutex
	taps     []*tap
	unlisted int // limiters past maxLimiters

	forwarded sync.Map // *tap by name, see OnDecision
	overflow  *tap     // for all that are not listed
}

// New returns an empty Board. owner is the Observer that embeds it, and prefork
// says that this process is a Prefork child.
func New(owner core.Observer, prefork bool) *Board {
	b := &Board{memory: newMemory(prefork)}
	b.overflow = &tap{board: b, figures: new(figures)}
	b.hook = watch.NewHook(owner, watcher{b})
	return b
}

// watcher keeps Watch out of the Board's methods, which users see.
type watcher struct{ *Board }

func (w watcher) Watch(limiter watch.Limiter) watch.Tap {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.list(limiter.Describe, limiter)
	if t == w.overflow {
		w.unlisted++
	}
	return t
}

// list needs b.mu. limiter is nil if it is known only by its events.
func (b *Board) list(describe func() watch.Description, limiter watch.Limiter) *tap {
	if len(b.taps) == maxLimiters {
		return b.overflow
	}
	site, twins := describe().Site, 0
	for _, other := range b.taps {
		if other.site == site {
			twins++
		}
	}
	t := &tap{board: b, site: site, id: idOf(fmt.Sprint(twins, " ", site)), describe: describe, limiter: limiter}
	t.figures = b.memory.figuresOf(t.id)
	b.taps = append(b.taps, t)
	return t
}

func (b *Board) listed() (taps []*tap, unlisted int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.taps), b.unlisted
}

// OnDecision implements limiter.Observer. A limiter that has the dashboard as its
// Observer, or in Observers, does not need it. If an Observer of your own calls it,
// the limiter is listed from its first request, and cannot be looked up.
func (b *Board) OnDecision(e core.Decision) {
	t := b.tapFor(e.Limiter, e.Backend)
	t.Count(watch.Count{Now: e.Time.UnixMilli(), Outcome: e.Outcome, First: true, Heard: e.StorageTime > 0 && !e.Degraded})
	if e.Outcome != core.Admitted && e.Outcome != core.NoKey {
		t.Refusal(e, core.Limit{Max: e.Limit, Window: e.Window, InFlight: e.Window == 0})
	}
}

// OnStorage implements limiter.Observer.
func (b *Board) OnStorage(e core.StorageEvent) { b.tapFor(e.Limiter, e.Backend).Storage(e) }

func (b *Board) tapFor(name, backend string) *tap {
	if known, ok := b.forwarded.Load(name); ok {
		return known.(*tap)
	}
	return b.listForwarded(name, backend)
}

func (b *Board) listForwarded(name, backend string) *tap {
	b.mu.Lock()
	defer b.mu.Unlock()
	if known, ok := b.forwarded.Load(name); ok {
		return known.(*tap)
	}
	d := watch.Description{Site: name, Name: name, Store: watch.Store{ID: backend, Backend: backend}}
	t := b.list(func() watch.Description { return d }, nil)
	if t != b.overflow {
		b.forwarded.Store(name, t)
	}
	return t
}
