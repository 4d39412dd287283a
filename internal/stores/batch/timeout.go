package batch

import (
	"time"

	"github.com/limiter/limiter/internal/clock"
)

func (b *Batcher) tickLater() {
	b.ticking = true
	step := (b.Timeout() + clock.Steps - 1) / clock.Steps
	clock.Step(step, func() { b.tick(step) })
}

// tick ages the running batches. Halfway to the timeout it starts a probe, so
// that at the timeout it is known whether the store or only this call is stuck.
func (b *Batcher) tick(step time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	timeout := b.Timeout()
	for batch := range b.running {
		batch.age += step
		if batch.progressed.Swap(false) {
			batch.age = 0
		}
		if batch.age >= timeout/2 && batch.suspicion == nil && batch.lane.name != probeLane {
			batch.suspicion = b.breaker.Suspect(batch.lane.server, batch.firstKey)
		}
		if batch.age >= timeout {
			b.expire(batch)
		}
		b.dispatch(batch.lane)
	}
	b.ticking = false
	if len(b.running) > 0 {
		b.tickLater()
	}
}

// expire lets a batch's callers go. The call itself goes on.
func (b *Batcher) expire(batch *Batch) {
	delete(b.running, batch)
	batch.expired = true
	batch.sending.CompareAndSwap(unsent, withdrawn)
	batch.lane.close(batch)
	batch.lane.stuck++
	batch.lane.quiet = false
	if batch.suspicion != nil {
		b.breaker.Confirm(batch.suspicion, ErrTimeout)
	}
	batch.end()
}
