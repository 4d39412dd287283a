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
	// versions counts the steps that may have made room. They void the records asked for before them.
	versions [1024]atomic.Uint32
}

type refusal struct {
	local    uint64
	version  uint32
	at, skew int64
	state    storage.State
}

func (c *refusalCache) placeOf(step *ledger.Step) uint64 { return step.Local % uint64(len(c.seen)) }

// version is to be read before a step is sent, for note.
func (c *refusalCache) version(step *ledger.Step) uint32 { return c.versions[c.placeOf(step)].Load() }

// note follows a step that went to the store. fresh says that it went in spite of any refusal here.
func (c *refusalCache) note(step *ledger.Step, version uint32, fresh bool) {
	place := c.placeOf(step)
	switch seen := c.seen[place].Load(); {
	case step.Op.Kind > storage.Peek:
		c.versions[place].Add(1)
		c.noteRefunds(&step.Op)
	case step.Op.Kind == storage.Take && step.Err == nil && c.lasts(&step.Result):
		c.seen[place].Store(&refusal{step.Local, version, step.Op.At - step.Skew, step.Skew, step.Record.Encode()})
	case fresh && seen != nil && seen.local == step.Local:
		c.versions[place].Add(1)
	}
}

// recall reports whether a record here refuses a take, and has given it its Result.
func (c *refusalCache) recall(step *ledger.Step) bool {
	seen := c.seen[c.placeOf(step)].Load()
	if seen == nil || seen.local != step.Local || seen.version != c.version(step) || uint64(step.Op.At-seen.at) >= refusalLife {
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
	if res.Blocked {
		return true
	}
	if res.Allowed || c.onlyBlocks.Load() {
		return false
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
		if change.Limit.IsPrepaid() { // a client that is refused for these is told to wait as long as this cache lasts
			return
		}
		if change.Amount < 0 && change.Limit.Algorithm != storage.InFlight && !c.onlyBlocks.Load() {
			c.onlyBlocks.Store(true)
		}
	}
}
