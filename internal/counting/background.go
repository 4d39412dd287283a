package counting

import (
	"context"
	"sync/atomic"
)

// tasks counts goroutines that no caller waits for, so that Shutdown can.
type tasks struct{ running atomic.Int64 }

func (t *tasks) start(work func()) {
	t.running.Add(1)
	go func() {
		defer t.running.Add(-1)
		work()
	}()
}

// runWithin runs work, and waits for it until ctx ends. If it is still running then,
// runWithin returns a channel that is closed when it is done.
func runWithin(ctx context.Context, work func()) (late <-chan struct{}) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return done
	}
}

// decideOrLeave waits until ctx ends for decide to carry out ds. A call cannot be taken
// back, so it goes on, and what it takes is then given back.
func decideOrLeave(ctx context.Context, decide func(), ds ...*Decision) error {
	limiters := make([]*Limiter, 0, MostTogether)
	for _, d := range ds {
		limiters = append(limiters, d.Limiter) // which decide may write again
	}
	late := runWithin(ctx, decide)
	if late == nil {
		return nil
	}
	for i, d := range ds {
		d.abandoned = true
		limiters[i].calls.start(func() {
			<-late
			d.giveBack()
		})
	}
	return ctx.Err()
}
