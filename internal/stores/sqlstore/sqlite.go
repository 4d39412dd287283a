package sqlstore

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// Sleeps that are shorter cost more than they give.
	shortestRest = 2 * time.Millisecond
	longestRest  = 50 * time.Millisecond
)

// sqlite has one lock for the whole file, and no queue for it: a process that
// waits can only try again. So we try often, and after a commit we leave the
// file free for half as long as that took. Otherwise a busy process would starve
// the others, and the app's own writes.
type sqlite struct {
	table string

	mu        sync.Mutex
	restUntil time.Time
}

func (*sqlite) fold(key string) string { return key }

// begin turns SQLite's own waiting off for the moment, since that tries only ten
// times a second and cannot be interrupted.
func (s *sqlite) begin(ctx context.Context, c conn, _ time.Duration) (err error) {
	s.rest()
	ctx = context.WithoutCancel(ctx) // nothing here waits
	var busyTimeout int64
	err = c.scan(ctx, "PRAGMA busy_timeout", nil, func() []any { return []any{&busyTimeout} })
	if err != nil {
		return err
	}
	err = c.exec(ctx, "PRAGMA busy_timeout = 0")
	if err != nil {
		return err
	}
	began := c.exec(ctx, "BEGIN IMMEDIATE")
	err = c.exec(ctx, fmt.Sprint("PRAGMA busy_timeout = ", busyTimeout))
	if err != nil {
		c.discard()
		return err
	}
	return began
}

func (s *sqlite) rest() {
	s.mu.Lock()
	owed := time.Until(s.restUntil)
	s.mu.Unlock()
	if owed >= shortestRest {
		time.Sleep(owed)
	}
}

func (s *sqlite) lock(ctx context.Context, c conn, keys []string) ([]row, error) {
	return query(ctx, c, "SELECT k, v, e FROM "+s.table+" WHERE k IN ("+list("?", len(keys))+")", keyArguments(keys)...)
}

func (s *sqlite) write(ctx context.Context, c conn, rows []row) error {
	return c.exec(ctx, "INSERT OR REPLACE INTO "+s.table+" (k, v, e) VALUES "+list("(?,?,?)", len(rows)), rowArguments(rows)...)
}

func (s *sqlite) remove(ctx context.Context, c conn, keys []string) error {
	return c.exec(ctx, "DELETE FROM "+s.table+" WHERE k IN ("+list("?", len(keys))+")", keyArguments(keys)...)
}

func (s *sqlite) end(ctx context.Context, c conn, _ bool) error {
	start := time.Now()
	err := c.exec(ctx, "COMMIT")
	took := time.Since(start)

	s.mu.Lock()
	defer s.mu.Unlock()
	owed := max(s.restUntil.Sub(start), 0) + took/2
	s.restUntil = time.Now().Add(min(owed, longestRest))
	return err
}

func (s *sqlite) create(ctx context.Context, c conn, index string) error {
	err := c.exec(ctx, "CREATE TABLE "+s.table+" (k VARCHAR(64) PRIMARY KEY NOT NULL, v BLOB NOT NULL, e BIGINT NOT NULL)")
	if err != nil {
		return err
	}
	return c.exec(ctx, "CREATE INDEX "+index+" ON "+s.table+" (e)")
}
