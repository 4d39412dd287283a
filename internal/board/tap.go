package board

import (
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/watch"
)

// tap is one limiter on the Board.
type tap struct {
	board    *Board
	site     string
	id       uint64 // the same in every Prefork child; 0 for those that are not listed
	describe func() watch.Description
	limiter  watch.Limiter // nil if it is known only by its events
	figures  *figures

	// A limiter's clock may be apart from ours, so we read our own, once in each
	// of its seconds.
	second atomic.Int64
	step   atomic.Uint32

	pinging atomic.Bool
}

// figures is what the Prefork children share of a limiter.
type figures struct {
	decisions series
	// When its store last answered, and last failed, in Unix milliseconds.
	heard, failed atomic.Int64
}

func (t *tap) Watcher() watch.Watcher { return watcher{t.board} }

func (t *tap) Count(c watch.Count) {
	second := c.Now / 1000
	if t.second.Load() != second {
		t.step.Store(stepOf(time.Now()))
		t.second.Store(second)
	}
	step, stripe := t.step.Load(), ownStripe()
	t.figures.decisions.add(stripe, step, column(c.Outcome))
	if c.First {
		t.board.memory.requests.add(stripe, step, column(c.Outcome))
	}
	if c.Heard {
		t.figures.hear(c.Now)
	}
}

// hear writes about once a second, so that cores do not fight over the word.
func (f *figures) hear(now int64) {
	last := f.heard.Load()
	if now/1000 != last/1000 || last <= f.failed.Load() {
		f.heard.Store(now)
	}
}

func (t *tap) Overrule(outcome core.Outcome) {
	step, stripe := stepOf(time.Now()), ownStripe()
	t.board.memory.requests.add(stripe, step, column(outcome))
	t.board.memory.requests.add(stripe, step, overruled)
}

func (t *tap) Refusal(e core.Decision, limit core.Limit) {
	now := time.Now()
	m := t.board.memory
	if m.tryLock() {
		defer m.unlock()
		r := refusalOf(t.id, &e, &limit, now)
		m.mostRefused.add(&r, stepOf(now))
		m.latest.add(&r)
	}
}

func (t *tap) Storage(e core.StorageEvent) {
	now := time.Now().UnixMilli()
	switch {
	case t.id == 0:
	case e.Kind == core.StorageFailed:
		t.figures.failed.Store(now)
	case e.Kind == core.StorageDown:
		t.board.beginOutage(t, now, e.Err)
	default:
		t.figures.heard.Store(now)
		t.board.endOutage(t, now)
	}
}
