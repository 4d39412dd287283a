package board

import (
	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/watch"
)

// OnDecision takes an event that another Observer passes on. Its limiter has no tap of its own.
func (b *Board) OnDecision(e core.Decision) {
	t := b.tapFor(e.Limiter, e.Backend)
	t.Count(watch.Count{Now: e.Time.UnixMilli(), Outcome: e.Outcome, First: true})
	if e.Outcome != core.Admitted && e.Outcome != core.NoKey {
		t.Refusal(e, core.Limit{Max: e.Limit, Window: e.Window, InFlight: e.Window == 0})
	}
}

// OnStorage is for the same limiters as OnDecision.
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
