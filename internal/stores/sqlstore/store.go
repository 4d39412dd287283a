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
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
)

const (
	// rowsPerStatement keeps within the 999 parameters of an old SQLite.
	rowsPerStatement = 256
	// spareSeconds keeps a row for the clocks that trail the one that deletes it.
	spareSeconds = 3
)

// Store is one table.
type Store struct {
	pool    pool
	table   string // as SQL
	dialect dialect
	// slots bounds our share of the pool: a connection for the requests, and one
	// for a probe or a sweep.
	slots chan struct{}

	sweeps    bool         // no driver deletes the expired rows
	nextSweep atomic.Int64 // Unix seconds
}

func newStore(p pool, system System, table string) *Store {
	return &Store{pool: p, table: table, dialect: system.dialect(table), slots: make(chan struct{}, 2)}
}

// Driver counts in s. A second transaction at once would only wait for the
// first one's locks, and halve the size of each.
func (s *Store) Driver() batch.Driver {
	return batch.Driver{Calls: 1, Run: s.run, HasOldKeys: s.hasOldKeys}
}

func (s *Store) hasOldKeys(ctx context.Context) (bool, error) {
	const condition = "k LIKE '%%rl1!_%s' ESCAPE '!' AND k NOT LIKE '%%%s%%' AND (e = 0 OR e > %d) LIMIT 1"
	rows, err := s.read(ctx, fmt.Sprintf(condition, strings.Repeat("_", 32), keyhash.RecordPrefix, time.Now().Unix()))
	return len(rows) > 0, err
}

func (s *Store) run(b *batch.Batch) {
	err := s.transact(b.Context(), b.Timeout(), func(c conn) (bool, error) { return s.count(c, b) })
	switch {
	case err == nil:
		s.sweepIfDue()
	case errors.Is(err, errInDoubt):
		b.Lose(err)
	default:
		b.Fail(err)
	}
}

// count answers the batch inside a transaction, and reports whether it wrote.
func (s *Store) count(c conn, b *batch.Batch) (wrote bool, err error) {
	entries := b.Entries() // with those who came while the transaction began
	values := make(map[string]*batch.Value, len(entries))
	for i := range entries {
		values[s.dialect.fold(entries[i].Key)] = new(batch.Value)
	}
	keys := slices.Sorted(maps.Keys(values))

	now := time.Now().Unix()
	for part := range slices.Chunk(keys, rowsPerStatement) {
		rows, err := s.dialect.lock(b.Context(), c, part)
		if err != nil {
			return false, err
		}
		b.Progress()
		for _, r := range rows {
			if value := values[s.dialect.fold(r.key)]; value != nil && !r.expired(now) {
				*value = batch.Read(r.value)
			}
		}
	}
	for i := range entries {
		values[s.dialect.fold(entries[i].Key)].Apply(&entries[i])
	}

	changed := make([]row, 0, len(keys))
	for _, key := range keys {
		if value := values[key]; value.Changed() {
			changed = append(changed, row{key, value.Bytes(), max(value.Expires()/1000, now) + spareSeconds})
		}
	}
	for part := range slices.Chunk(changed, rowsPerStatement) {
		if err := s.dialect.write(b.Context(), c, part); err != nil {
			return false, err
		}
		b.Progress()
	}
	if len(changed) > 0 && !b.Send() { // the commit comes next
		return false, batch.ErrNotSent
	}
	return len(changed) > 0, nil
}

// connect takes a connection from the pool, within our share of it.
func (s *Store) connect(ctx context.Context, use func(conn) error) error {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	c, err := s.pool.acquire(ctx)
	if err != nil {
		return err
	}
	defer c.release()
	return use(c)
}
