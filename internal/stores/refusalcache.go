package stores

import (
	"sync/atomic"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/storage"
)

// refusalLife is how long, in microseconds, a record from the store is trusted to
// refuse. Another instance's reset takes up to this long to show here.
const refusalLife = 1_000_000

// refusalCache spares the store a refused client's flood. It holds the records
// that led to refusals, and uses them only to refuse.
type refusalCache struct {
	onlyBlocks atomic.Bool // because refunds can make room at any moment
	seen       [1024]atomic.Pointer[refusal]
	// changes counts the steps that may have made room. They void the records asked for before them.
	changes [1024]atomic.Uint32
}

type refusal struct {
	local    uint64
	changes  uint32
	at, skew int64
	state    storage.State
}

func (c *refusalCache) ask(store *ledger.Ledger, step *ledger.Step, fresh bool) {
	place := step.Local % uint64(len(c.seen))
	changes, kind, at := c.changes[place].Load(), step.Op.Kind, step.Op.At
	seen := c.seen[place].Load()
	if kind == storage.Take && !fresh && seen != nil && seen.changes == changes && c.recall(seen, step) {
		return
	}
	store.Ask(step)
	switch {
	case kind > storage.Peek:
		c.changes[place].Add(1)
		c.noteRefunds(&step.Op)
	case kind == storage.Take && step.Err == nil && c.lasts(&step.Result):
		c.seen[place].Store(&refusal{step.Local, changes, at, step.Skew, step.Record.Encode()})
	case fresh && seen != nil && seen.local == step.Local:
		c.changes[place].Add(1)
	}
}

// recall reports whether seen refuses the step, and has given it its Result.
func (c *refusalCache) recall(seen *refusal, step *ledger.Step) bool {
	if seen.local != step.Local || uint64(step.Op.At-seen.at) >= refusalLife {
		return false
	}
	_ = step.Record.Decode(seen.state) // it was encoded here
	step.Answer = batch.Answer{}
	step.Op.At += seen.skew
	changed := step.Record.Apply(&step.Op, &step.Result)
	step.Op.At -= seen.skew
	return !changed && c.lasts(&step.Result)
}

// lasts reports whether res is a refusal that only time is likely to end.
func (c *refusalCache) lasts(res *storage.Result) bool {
	if res.Allowed || res.Blocked || c.onlyBlocks.Load() {
		return res.Blocked
	}
	for i := range res.Usages {
		if u := &res.Usages[i]; !u.Fits && u.Limit.Algorithm != storage.InFlight {
			return true
		}
	}
	return false
}

func (c *refusalCache) noteRefunds(op *storage.Op) {
	for _, change := range op.Changes {
		if change.Amount < 0 && change.Limit.Algorithm != storage.InFlight && !c.onlyBlocks.Load() {
			c.onlyBlocks.Store(true)
		}
	}
}
