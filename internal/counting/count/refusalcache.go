package count

import (
	"sync/atomic"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

// refusalLife is how long, in milliseconds, counts from the store are trusted to
// refuse. Another instance's reset takes up to this long to show here.
const refusalLife = 1000

// refusalCache spares the store a refused client's flood. It holds the counts
// that led to refusals, and uses them only to refuse.
type refusalCache struct {
	generation atomic.Uint64 // moves on at a reset, which voids the counts asked for before it
	onlyBlocks atomic.Bool   // because refunds can make room at any moment
	seen       [1024]atomic.Pointer[refusal]
}

type refusal struct {
	generation uint64
	at         int64
	counts     []knownCount
}

type knownCount struct {
	hash  keyhash.Hash
	state storage.State
}

func (r *refusalCache) slot(d *Decision) *atomic.Pointer[refusal] {
	return &r.seen[d.parts[0].Hash.Bits()%uint64(len(r.seen))]
}

// recall refuses d if recent counts do.
func (r *refusalCache) recall(d *Decision) (refused bool) {
	d.generation = r.generation.Load()
	seen := r.slot(d).Load()
	if seen == nil || d.Kind != storage.Take || len(seen.counts) != len(d.parts) || seen.generation != d.generation || uint64(d.Now-seen.at) >= refusalLife {
		return false
	}
	for i := range d.parts {
		p, known := &d.parts[i], &seen.counts[i]
		if known.hash != p.Hash {
			return false
		}
		peek := p.Op
		peek.Kind = storage.Peek
		known.state.Next(&peek, &p.Result)
		p.answered(FromStore)
		blocked := known.state.BlockedUntil() > d.Now
		refused = refused || blocked || !p.Fits && !p.Op.InFlight && !r.onlyBlocks.Load()
	}
	return refused
}

// note follows each Decision but a take that was admitted.
func (r *refusalCache) note(d *Decision) {
	switch {
	case d.Kind == storage.Reset:
		r.generation.Add(1)
	case d.Kind == storage.Take && d.Err == nil && (d.Blocked || !r.onlyBlocks.Load()):
		seen := &refusal{d.generation, d.Now, make([]knownCount, len(d.parts))}
		for i := range d.parts {
			seen.counts[i] = knownCount{d.parts[i].Hash, d.parts[i].Result.State}
		}
		r.slot(d).Store(seen)
	}
}

func (r *refusalCache) expectRefunds() {
	if r != nil && !r.onlyBlocks.Load() {
		r.onlyBlocks.Store(true)
	}
}
