package batch

import (
	"context"
	"fmt"
	"math"
	"time"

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

// probe counts one request under a key of its own, on the server that holds failed.
func (b *Batcher) probe(failed string) error {
	if b.probes.Add(1) > mostProbes {
		b.probes.Add(-1)
		return ErrTimeout
	}
	server := b.serverOf(failed)
	batch := b.newBatch(&lane{name: probeLane, server: server})
	op := storage.Op{Kind: storage.Take, Max: math.MaxInt64, Cost: 1, Window: 1000, Now: time.Now().UnixMilli()}
	ticket := batch.add(b.probeKey(failed, server), &op)
	b.mu.Lock()
	b.begin(batch)
	b.mu.Unlock()
	go func() {
		defer b.probes.Add(-1)
		batch.run(b.driver.Run)
		b.finish(batch)
	}()
	var answer Answer
	ticket.wait(context.Background(), &answer)
	return answer.Err
}

// probeKey has the prefix of failed, which an ACL may require. Probes take turns
// among a few keys, so that one stuck key does not look like an outage.
func (b *Batcher) probeKey(failed, server string) (key string) {
	first := int(b.probeTurn.Add(1) % probeKeys)
	for i := range 1000 {
		key = fmt.Sprintf("%s%032x", keyhash.PrefixOf(failed), first+i)
		if b.serverOf(key) == server {
			break
		}
	}
	return key
}
