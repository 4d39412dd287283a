package sqlstore

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	sweepEvery   = 10 // seconds, as in gofiber's drivers
	sweepTimeout = 5 * time.Second
)

// sweepIfDue follows a batch, so that an idle limiter needs no goroutine and no Close.
func (s *Store) sweepIfDue() {
	due := s.nextSweep.Load()
	if !s.sweeps || time.Now().Unix() < due || !s.nextSweep.CompareAndSwap(due, math.MaxInt64) {
		return
	}
	go func() {
		for more := true; more; {
			more = s.sweepSome()
		}
		s.nextSweep.Store(time.Now().Unix() + sweepEvery)
	}()
}

// sweepSome deletes a few expired rows, and reports whether there may be more.
// It locks them as a batch does, so the two cannot deadlock. What fails now is
// left for the next sweep.
func (s *Store) sweepSome() (more bool) {
	ctx, cancel := context.WithTimeout(context.Background(), sweepTimeout)
	defer cancel()
	now := time.Now().Unix()
	found, err := s.read(ctx, fmt.Sprintf("e BETWEEN 1 AND %d LIMIT %d", now, rowsPerStatement))
	if err != nil || len(found) == 0 {
		return false
	}
	var keys []string
	err = s.transact(ctx, sweepTimeout, func(c conn) (bool, error) {
		locked, err := s.dialect.lock(ctx, c, expiredKeys(found, now))
		keys = expiredKeys(locked, now) // a request may have renewed one meanwhile
		if err != nil || len(keys) == 0 {
			return false, err
		}
		return true, s.dialect.remove(ctx, c, keys)
	})
	return err == nil && len(keys) > 0 && len(found) == rowsPerStatement
}

func expiredKeys(rows []row, now int64) (keys []string) {
	for _, r := range rows {
		if r.expired(now) {
			keys = append(keys, r.key)
		}
	}
	slices.Sort(keys)
	return keys
}

// read returns the rows that meet a condition, and locks nothing.
func (s *Store) read(ctx context.Context, condition string) (rows []row, err error) {
	err = retry(ctx, func() error {
		return s.connect(ctx, func(c conn) error {
			rows, err = query(ctx, c, "SELECT k, v, e FROM "+s.table+" WHERE "+condition)
			return err
		})
	})
	return rows, err
}
