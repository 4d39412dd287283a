package stores

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/internal/stores/legacy"
)

// nameCache spares busy keys a SHA-256 and a string for each request.
type nameCache [512]atomic.Pointer[storedName]

type storedName struct {
	local uint64
	hash  keyhash.Hash
	key   string
}

// keepOneIn keeps keys that come only once from costing an allocation each.
const keepOneIn = 16

// name gives a step what the backend knows its key by.
func (s *Store) name(step *ledger.Step, key []byte) {
	step.Plain = append(step.Plain[:0], key...)
	switch {
	case s.increments != nil && len(step.Op.Limits) > 0:
		step.Hash = s.increments.Hash(key, &step.Op.Limits[0])
		step.Local, step.Key = step.Hash.Bits()^step.Local, s.storedKey(step.Hash)
	case s.names == nil:
		step.Hash, step.Key = s.hasher.Shared(key), ""
	default:
		s.nameByCache(step, key)
	}
}

func (s *Store) nameByCache(step *ledger.Step, key []byte) {
	place := &s.names[step.Local%uint64(len(s.names))]
	if known := place.Load(); known != nil && known.local == step.Local {
		step.Hash, step.Key = known.hash, known.key
		return
	}
	step.Hash = s.hasher.Shared(key)
	step.Key = s.storedKey(step.Hash)
	if rand.Uint32N(keepOneIn) == 0 {
		place.Store(&storedName{step.Local, step.Hash, step.Key})
	}
}

func (s *Store) storedKey(hash keyhash.Hash) string {
	if s.increments != nil {
		return legacy.Stored(hash, s.options.KeyPrefix)
	}
	return hash.Stored(s.options.KeyPrefix)
}

// keyOf returns a step's stored key. A debt keeps only the hash.
func (s *Store) keyOf(step *ledger.Step) string {
	if step.Key == "" {
		step.Key = s.storedKey(step.Hash)
	}
	return step.Key
}
