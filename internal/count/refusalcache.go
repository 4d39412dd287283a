package count

import (
	"sync/atomic"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

// refusalLife is how long, in milliseconds, a count from the store is trusted to
// refuse. Another instance's reset takes up to this long to show here.
const refusalLife = 1000

// refusalCache spares the store a refused client's flood. It holds the counts
// that led to refusals, and uses them only to refuse. A nil cache holds nothing.
type refusalCache struct {
	generation atomic.Uint64 // moves on at a reset, which voids the counts asked for before it
	seen       [1024]atomic.Pointer[refusal]
}

type refusal struct {
	hash       keyhash.Hash
	generation uint64
	at         int64
	state      storage.State
}

func (r *refusalCache) slot(hash keyhash.Hash) *atomic.Pointer[refusal] {
	return &r.seen[hash.Bits()%uint64(len(r.seen))]
}

// recall refuses d if a recent count does. It returns the generation to give to note.
func (r *refusalCache) recall(d *Decision) (generation uint64, refused bool) {
	if r == nil || d.Op.Kind != storage.Take {
		return 0, false
	}
	generation = r.generation.Load()
	seen := r.slot(d.Hash).Load()
	if seen == nil || seen.hash != d.Hash || seen.generation != generation || uint64(d.Op.Now-seen.at) >= refusalLife {
		return generation, false
	}
	seen.state.Next(&d.Op, &d.Result)
	return generation, !d.Result.Allowed
}

// note follows each call to the store.
func (r *refusalCache) note(d *Decision, generation uint64, answered bool) {
	switch {
	case r == nil:
	case d.Op.Kind == storage.Reset:
		r.generation.Add(1)
	case answered && d.Op.Kind == storage.Take && !d.Result.Allowed:
		r.slot(d.Hash).Store(&refusal{d.Hash, generation, d.Op.Now, d.Result.State})
	}
}
