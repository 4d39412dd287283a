package sqlstore

import (
	"context"
	"math"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
)

const (
	sweepEvery   = 1 // seconds
	sweepTimeout = 5 * time.Second
	// fewRows are left for the next sweep.
	fewRows = 100
	// warnEvery is in failed sweeps, and so at least ten minutes.
	warnEvery = 600
)

// sweepIfDue follows a batch, so that an idle limiter needs no goroutine and no Close.
func (s *Store) sweepIfDue(b *batch.Batch) {
	due := s.nextSweep.Load()
	if !s.sweeps || time.Now().Unix() < due || !s.nextSweep.CompareAndSwap(due, math.MaxInt64) {
		return
	}
	go func() {
		err := s.sweep()
		s.failedSweeps++
		if err == nil {
			s.failedSweeps = 0
		}
		if s.failedSweeps%warnEvery == 2 { // the first may only be an outage, or the app's end
			b.Warn("cannot delete the expired rows of %s, so that table keeps growing; check that the database's user may DELETE from it: %q", s.table, err)
		}
		s.nextSweep.Store(time.Now().Unix() + sweepEvery)
	}()
}

// sweep deletes the expired rows, in transactions that are short.
func (s *Store) sweep() (err error) {
	for deleted := fewRows; err == nil && deleted >= fewRows; {
		ctx, cancel := context.WithTimeout(context.Background(), sweepTimeout)
		err = s.transact(ctx, sweepTimeout, func(c *session) (wrote bool, err error) {
			deleted, err = s.dialect.sweep(ctx, c, time.Now().Unix())
			return deleted > 0, err
		})
		cancel()
	}
	return err
}
