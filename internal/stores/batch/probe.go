package batch

import (
	"math"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

const (
	// probeLane names the lanes of probes, which are one for each probe: they
	// must not queue behind the calls that are stuck.
	probeLane = "probe"
	// mostProbes bounds the goroutines that a store which never answers can hold.
	mostProbes = 32
	probeKeys  = 8
)

var probeLimit = []storage.Limit{{Max: math.MaxInt64, Window: time.Second.Microseconds()}}

// probe counts one request under a key of its own, on the server that holds failed.
func (b *Batcher) probe(failed string) error {
	if b.probes.Add(1) > mostProbes {
		b.probes.Add(-1)
		return ErrTimeout
	}
	server := b.serverOf(failed)
	batch := b.newBatch(&lane{name: probeLane, server: server})
	call := &Call{Key: b.probeKey(failed, server), Op: storage.Op{At: clock.Now(), Cost: 1, Limits: probeLimit}}
	b.mu.Lock()
	batch.add(call)
	b.begin(batch)
	b.mu.Unlock()
	go func() {
		defer b.probes.Add(-1)
		batch.run(b.driver.Run)
		b.finish(batch)
	}()
	<-batch.ctx.Done()
	call.collect()
	if call.Err != nil && b.driver.Reconnect != nil {
		b.driver.Reconnect(call.Key, call.Err)
	}
	return call.Err
}

// probeKey has the prefix of failed, which an ACL may require. Probes take turns
// among a few keys, so that one stuck key does not look like an outage.
func (b *Batcher) probeKey(failed, server string) (key string) {
	first := int(b.probeTurn.Add(1) % probeKeys)
	for i := range 1000 {
		key = keyhash.Beside(failed, uint64(first+i))
		if b.serverOf(key) == server {
			break
		}
	}
	return key
}
