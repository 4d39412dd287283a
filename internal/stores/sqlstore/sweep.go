package sqlstore

import (
	"context"
	"math"
	"time"
)

const (
	sweepEvery   = 1 // seconds
	sweepTimeout = 5 * time.Second
	// fewRows are left for the next sweep.
	fewRows = 100
)

// sweepIfDue follows a batch, so that an idle limiter needs no goroutine and no Close.
func (s *Store) sweepIfDue() {
	due := s.nextSweep.Load()
	if !s.sweeps || time.Now().Unix() < due || !s.nextSweep.CompareAndSwap(due, math.MaxInt64) {
		return
	}
	go func() {
		_ = s.sweep()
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
