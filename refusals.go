package limiter

import (
	"sync/atomic"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

// refusalLife is how long, in milliseconds, a count from Redis is trusted to
// refuse. Another instance's reset takes up to this long to show here.
const refusalLife = 1000

// refusals spares Redis a refused client's flood. It holds the counts that were
// last refused on, and never admits on one. A nil *refusals holds nothing.
type refusals struct {
	era  atomic.Uint64 // moves on at a reset, which voids all that were asked for before
	seen [1024]atomic.Pointer[refusal]
}

type refusal struct {
	hash  keyhash.Hash
	era   uint64
	at    int64
	state storage.State
}

func (r *refusals) slot(hash keyhash.Hash) *atomic.Pointer[refusal] {
	return &r.seen[hash.Bits()%uint64(len(r.seen))]
}

// recall refuses d if a recent count does. It returns the era to give to note.
func (r *refusals) recall(d *decision) (era uint64, refused bool) {
	if r == nil || d.op.Kind != storage.Take {
		return 0, false
	}
	era = r.era.Load()
	seen := r.slot(d.hash).Load()
	if seen == nil || seen.hash != d.hash || seen.era != era || uint64(d.op.Now-seen.at) >= refusalLife {
		return era, false
	}
	_, d.res = storage.Apply(seen.state, d.op)
	return era, !d.res.Allowed
}

// note follows each call to the store.
func (r *refusals) note(d *decision, era uint64, answered bool) {
	switch {
	case r == nil:
	case d.op.Kind == storage.Reset:
		r.era.Add(1)
	case answered && d.op.Kind == storage.Take && !d.res.Allowed:
		state := d.res.State
		state.End = d.op.Now + d.res.ResetIn // on our clock
		r.slot(d.hash).Store(&refusal{d.hash, era, d.op.Now, state})
	}
}
