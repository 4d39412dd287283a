package count

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/limiter/limiter/internal/keyhash"
)

// nameCache spares busy keys a SHA-256 and a string for each request.
type nameCache [512]atomic.Pointer[storedName]

type storedName struct {
	slot uint64
	hash keyhash.Hash
	key  string
}

// keepOneIn keeps keys that come only once from costing an allocation each.
const keepOneIn = 16

func (c *Counter) nameAll(d *Decision, key []byte) {
	for i := range d.parts {
		c.name(d, &d.parts[i], key)
	}
}

// name gives p what the store knows it by.
func (c *Counter) name(d *Decision, p *Part, key []byte) {
	if c.names == nil {
		p.Hash = c.hasher.Shared(key, &p.Rule.Counter, &d.scratch)
		return
	}
	place := &c.names[p.Slot%uint64(len(c.names))]
	if known := place.Load(); known != nil && known.slot == p.Slot {
		p.Hash, p.Key = known.hash, known.key
		return
	}
	p.Hash = c.hasher.Shared(key, &p.Rule.Counter, &d.scratch)
	p.Key = p.Hash.Stored(c.KeyPrefix)
	if rand.Uint32N(keepOneIn) == 0 {
		place.Store(&storedName{p.Slot, p.Hash, p.Key})
	}
}
