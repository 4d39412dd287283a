package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

var errInDoubt = errors.New("the commit was not confirmed")

// mostFailures gets past connections that died in the pool.
const mostFailures = 3

// work is the body of a transaction.
type work func(*session) (wrote bool, err error)

// transact runs body in a transaction. After any error but errInDoubt, nothing
// has changed.
func (s *Store) transact(ctx context.Context, timeout time.Duration, body work) error {
	return retry(ctx, func() error { return s.attempt(ctx, timeout, body) })
}

// read runs a query outside any transaction.
func (s *Store) read(ctx context.Context, statement string) (rows [][]string, err error) {
	err = retry(ctx, func() error {
		return s.connect(ctx, func(c *session) error {
			rows, err = c.query(ctx, statement)
			return err
		})
	})
	return rows, err
}

// retry repeats an attempt that is known to have changed nothing.
func retry(ctx context.Context, attempt func() error) error {
	for failures := 0; ; {
		err := attempt()
		if err == nil || errors.Is(err, errInDoubt) || ctx.Err() != nil {
			return err
		}
		if !contended(err) {
			failures++
		}
		if failures == mostFailures {
			return err
		}
		time.Sleep(rand.N(time.Millisecond))
	}
}

func (s *Store) attempt(ctx context.Context, timeout time.Duration, body work) error {
	return s.connect(ctx, func(c *session) error {
		if err := s.dialect.begin(ctx, c, timeout); err != nil {
			return err
		}
		wrote, err := body(c)
		if err != nil {
			return err
		}
		err = s.dialect.end(ctx, c, wrote)
		if err != nil && wrote && !contended(err) {
			return fmt.Errorf("%w: %w", errInDoubt, err)
		}
		return err
	})
}
