package board

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/board/traffic"
	"github.com/limiter/limiter/internal/watch"
)

// tap is one limiter on the Board.
type tap struct {
	board     *Board
	site      string
	id        string // the same in every process; "" for those that are not listed
	describe  func() watch.Description
	limiter   watch.Limiter // nil if it is known only by its events
	decisions traffic.Series

	// A limiter's clock may be apart from ours, so we read our own, once in each
	// of its seconds.
	second atomic.Int64
	step   atomic.Uint32
}

func (t *tap) Watcher() watch.Watcher { return t.board }

func (t *tap) Count(c watch.Count) {
	second := c.Now / 1000
	if t.second.Load() != second {
		t.step.Store(fleet.StepOf(time.Now()))
		t.second.Store(second)
	}
	step, stripe, column := t.step.Load(), traffic.OwnStripe(), traffic.Column(c.Outcome)
	if c.Unlimited {
		column = traffic.Unlimited
	}
	t.decisions.Add(stripe, step, column)
	if c.First && !c.Unlimited {
		t.board.requests.Add(stripe, step, column)
	}
}

func (t *tap) Overrule(outcome core.Outcome) {
	step, stripe := fleet.StepOf(time.Now()), traffic.OwnStripe()
	t.board.requests.Add(stripe, step, traffic.Column(outcome))
	t.board.requests.Add(stripe, step, traffic.Overruled)
}

func (t *tap) Refusal(e core.Decision, limit core.Limit) {
	t.board.refusals.Add(&e, &limit, time.Now())
}

func (t *tap) Storage(e core.StorageEvent) {
	if t.id != "" {
		t.board.health.hear(t.describe().Store.ID, e.Kind, e.Err)
	}
}

func (t *tap) Blocked(key core.KeyHash, block watch.Block, owed bool) {
	now := time.Now()
	note := fleet.Block{
		KeyRef: fleet.KeyRef{LimiterID: t.id, Limiter: "A limiter that is not listed", Key: key.String()},
		Since:  now.UnixMilli(), Until: now.Add(block.Length).UnixMilli(), By: block.By, Reason: block.Reason, Owed: owed,
	}
	if t.id != "" {
		d := t.describe()
		note.Limiter, note.Home = d.Name, t.board.homeOf(d.Store)
	}
	t.board.blocks.Note(note)
}

func (t *tap) Flush() {
	if err := t.board.blocks.Save(); err != nil {
		t.board.log().Warn("the rate limit dashboard could not list the latest blocks", slog.Any("error", err))
	}
}
