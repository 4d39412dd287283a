package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/stores/batch"
)

var errInDoubt = errors.New("the commit may have taken effect")

// commitPatience is how many timeouts a commit gets. Its callers leave after
// one, but a late answer still settles whether they were counted.
const commitPatience = 2

// mostFailures gets past connections that died in the pool.
const mostFailures = 3

// work is the body of a transaction.
type work func(conn) (wrote bool, err error)

// transact runs body in a transaction. After any error but errInDoubt, nothing
// has changed.
func (s *Store) transact(ctx context.Context, timeout time.Duration, body work) error {
	return retry(ctx, func() error { return s.attempt(ctx, timeout, body) })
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
	return s.connect(ctx, func(c conn) error {
		ended := false
		defer func() {
			if !ended {
				rollBack(c, timeout)
			}
		}()
		if err := s.dialect.begin(ctx, c, timeout); err != nil {
			return err
		}
		wrote, err := body(c)
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return batch.ErrNotSent
		}
		patient, cancel := clock.WithTimeout(context.Background(), commitPatience*timeout, batch.ErrTimeout)
		defer cancel()
		err = s.dialect.end(patient, c, wrote)
		ended = err == nil
		if err != nil && wrote && !contended(err) {
			return fmt.Errorf("%w: %w", errInDoubt, err)
		}
		return err
	})
}

// rollBack sees to it that the app never gets a connection inside our transaction.
func rollBack(c conn, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := c.exec(ctx, "ROLLBACK")
	if err != nil && !noTransaction.MatchString(err.Error()) {
		c.discard()
	}
}

// We import no driver, so we know its errors by their text.
var (
	noTransaction = regexp.MustCompile(`no transaction is active`) // SQLite's
	lockFailure   = regexp.MustCompile(`^Error (1205|1213)\b|database (table )?is locked`)
)

// contended reports whether err only says that another transaction was in the way.
func contended(err error) bool {
	var postgres interface{ SQLState() string }
	if errors.As(err, &postgres) {
		state := postgres.SQLState()
		return state == "55P03" || state == "40P01" || state == "40001" // lock timeout, deadlock, serialization
	}
	return lockFailure.MatchString(err.Error())
}
