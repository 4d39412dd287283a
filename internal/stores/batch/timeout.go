package batch

import (
	"time"

	"github.com/limiter/limiter/internal/clock"
)

// watch starts to time a batch. One timer serves all the batches, because to set
// a timer for each would cost a lone caller a good part of its round trip.
func (b *Batcher) watch(batch *Batch) {
	batch.index = len(b.running)
	b.running = append(b.running, batch)
	if b.ticking {
		batch.Progress() // part of this step is over, so it does not count
		return
	}
	b.tickLater()
}

func (b *Batcher) unwatch(batch *Batch) {
	last := len(b.running) - 1
	b.running[batch.index] = b.running[last]
	b.running[batch.index].index = batch.index
	b.running[last] = nil
	b.running = b.running[:last]
}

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
	for i := len(b.running) - 1; i >= 0; i-- { // backwards, since expire removes
		batch := b.running[i]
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
	b.unwatch(batch)
	batch.expired = true
	batch.sending.CompareAndSwap(unsent, withdrawn)
	batch.lane.close(batch)
	batch.lane.stuck++
	batch.lane.quiet = false
	if batch.suspicion != nil {
		b.breaker.Confirm(batch.suspicion, ErrTimeout)
	}
	close(batch.done)
}
