package batch

import (
	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

// pingKeys is how many keys are tried to find one on each server.
const pingKeys = 1000

// Ping writes to each server, because one that is full or read-only still answers
// reads. A failure starts an outage as any call's does. prefix is Config.KeyPrefix.
func (b *Batcher) Ping(prefix string) error {
	var calls []*Call
	near, reached := keyhash.Hash{}.Stored(prefix), map[string]bool{}
	for i := range uint64(pingKeys) {
		key := keyhash.Beside(near, i)
		if server := b.serverOf(key); !reached[server] {
			reached[server] = true
			calls = append(calls, &Call{Key: key, Op: storage.Op{At: clock.Now(), Cost: 1, Limits: probeLimit}})
		}
		if b.driver.Server == nil {
			break
		}
	}
	b.DoAll(calls, b.Timeout())
	return FirstError(calls)
}

// FirstError returns the error of the first call that has one.
func FirstError(calls []*Call) error {
	for _, call := range calls {
		if call.Err != nil {
			return call.Err
		}
	}
	return nil
}
