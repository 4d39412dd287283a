package stores

import (
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/ledger"
)

// What only a dashboard asks of a Store.

// Ping writes to the backend, which is remote.
func (s *Store) Ping() error { return s.connection.Ping(s.options.KeyPrefix) }

// AddressByHash is Address for a key of which only the hash is known. The step reaches
// the key's record, but not this instance's view of it.
func (s *Store) AddressByHash(step *ledger.Step, hash keyhash.Hash) {
	step.Hash, step.Local, step.Key, step.Plain = hash, hash.Bits(), "", step.Plain[:0]
}

// ForgetRefusals empties the cache of refusals.
func (s *Store) ForgetRefusals() {
	if s.refusals == nil {
		return
	}
	for i := range s.refusals.versions {
		s.refusals.versions[i].Add(1)
	}
}

// IsMemory reports whether store is the memory driver, through which nothing can be shared.
func IsMemory(store getset.Store) bool { return driverName(store, "") == "memory" }
