// Package sqlstore counts in a table of Postgres, MySQL or SQLite. One
// transaction serves all the requests that are waiting: it locks their rows in
// key order, applies the operations in Go, and writes back what changed.
//
// The table is gofiber/storage's: the key k, the value v, and e, the Unix second
// from which the row may be deleted (0 for never).
package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
)

// spareSeconds keeps a row for the clocks that trail the one that deletes it.
const spareSeconds = 3

// Store is one table.
type Store struct {
	pool    *reserve
	table   string // as SQL
	dialect dialect
	locked  lockedRows
	// slots bounds our share of the pool: a connection for the requests, and one
	// for work in the background.
	slots     chan struct{}
	joining   atomic.Int32
	droppedAt atomic.Int64 // Unix nanoseconds

	sweeps       bool         // no driver deletes the expired rows
	nextSweep    atomic.Int64 // Unix seconds
	failedSweeps int          // in a row; belongs to the sweep that is running
}

// newStore takes the table as SQL, and so already quoted.
func newStore(p pool, system System, table string) *Store {
	s := &Store{pool: reserveOf(p), table: table, slots: make(chan struct{}, 2)}
	s.locked.await = s.await
	switch system {
	case Postgres:
		s.dialect = postgres{table}
	case MySQL:
		s.dialect = mysql{table, s.connect}
	case SQLite:
		s.dialect = &sqlite{table: table}
	}
	return s
}

// Driver counts in s. A second transaction at once would only wait for the
// first one's locks, and halve the size of each.
func (s *Store) Driver() batch.Driver {
	return batch.Driver{Calls: 1, Gathers: true, Joins: true, Run: s.run, HasOldKeys: s.hasOldKeys}
}

func (s *Store) hasOldKeys(ctx context.Context) (bool, error) {
	const query = "SELECT k FROM %s WHERE k LIKE '%%rl1!_%s' ESCAPE '!' AND k NOT LIKE '%%%s%%' AND (e = 0 OR e > %d) LIMIT 1"
	rows, err := s.read(ctx, fmt.Sprintf(query, s.table, strings.Repeat("_", 32), keyhash.RecordPrefix, time.Now().Unix()))
	return len(rows) > 0, err
}

func (s *Store) run(b *batch.Batch) {
	if s.locked.any() {
		s.locked.suspect(s.locked.find(b.Context(), s.freeKeys(b), b.Timeout()), true, b.Timeout())
		b.Progress()
	}
	var keys []string
	furthest := 0 // an attempt that gets no further than the last must not put the timeout off
	err := s.transact(b.Context(), b.Timeout(), func(c *session) (bool, error) {
		if furthest == 0 {
			keys = s.freeKeys(b) // with those who came while we connected
		}
		steps := 0
		return s.count(c, b, keys, func() {
			steps++
			if steps > furthest {
				furthest = steps
				b.Progress()
			}
		})
	})
	if _, remote := s.dialect.(server); remote && b.Context().Err() != nil {
		go s.dropIdle()
		s.locked.suspect(keys, false, b.Timeout())
	}
	switch {
	case err == nil:
		s.sweepIfDue(b)
	case errors.Is(err, errInDoubt):
		b.Lose(err)
	default:
		b.Fail(err)
	}
}

// freeKeys returns the batch's keys in order, but for those whose rows are locked.
func (s *Store) freeKeys(b *batch.Batch) []string {
	entries := b.Entries()
	keys := make([]string, len(entries))
	for i := range entries {
		keys[i] = s.dialect.fold(entries[i].Key)
	}
	slices.Sort(keys)
	return s.locked.without(slices.Compact(keys))
}

// count answers the batch inside a transaction, and reports whether it wrote.
// It turns away the entries whose keys are left out.
func (s *Store) count(c *session, b *batch.Batch, keys []string, progress func()) (wrote bool, err error) {
	progress()
	values := make(map[string]*batch.Value, len(keys))
	for _, key := range keys {
		values[key] = new(batch.Value)
	}

	now := time.Now().Unix()
	for part := range slices.Chunk(keys, s.dialect.mostKeys()) {
		rows, err := s.dialect.lock(b.Context(), c, part)
		if err != nil {
			return false, err
		}
		progress()
		for _, r := range rows {
			if value := values[s.dialect.fold(r.key)]; value != nil && !r.expired(now) {
				*value = batch.Read(r.value)
			}
		}
	}
	batch.ApplyAll(b.Entries(), func(key string) *batch.Value { return values[s.dialect.fold(key)] })

	changed := make([]row, 0, len(keys))
	for _, key := range keys {
		if value := values[key]; value.Changed() {
			changed = append(changed, row{key, value.Bytes(), max(value.Expires()/1000, now) + spareSeconds})
		}
	}
	for part := range slices.Chunk(changed, s.dialect.mostKeys()) {
		if err := c.flush(b.Context()); err != nil { // only the last part waits for the commit
			return false, err
		}
		if err := s.dialect.write(b.Context(), c, part); err != nil {
			return false, err
		}
		progress()
	}
	if len(changed) > 0 && !b.Send() { // the commit comes next
		return false, batch.ErrNotSent
	}
	return len(changed) > 0, nil
}

// await fails as contended if one of the sorted keys stays locked for the wait.
func (s *Store) await(ctx context.Context, keys []string, wait, timeout time.Duration) error {
	ctx, cancel := clock.WithTimeout(ctx, wait+timeout, batch.ErrTimeout)
	defer cancel()
	return s.attempt(ctx, timeout, func(c *session) (wrote bool, err error) {
		for part := range slices.Chunk(keys, s.dialect.mostKeys()) {
			if err := s.dialect.(server).await(ctx, c, part, wait); err != nil {
				return false, err
			}
		}
		return false, nil
	})
}
