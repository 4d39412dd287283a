package sqlstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"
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

func (*sqlite) mostKeys() int { return 256 }

// joining is of no use without a network.
func (*sqlite) joining(context.Context, conn) (joining, error) { return apart, nil }

// begin turns SQLite's own waiting off for the moment, since that tries only ten
// times a second and cannot be interrupted.
func (s *sqlite) begin(ctx context.Context, c *session, _ time.Duration) error {
	s.rest()
	ctx = context.WithoutCancel(ctx) // nothing here waits
	busyTimeout, err := c.query(ctx, "PRAGMA busy_timeout")
	if err != nil {
		return err
	}
	err = c.exec(ctx, "PRAGMA busy_timeout = 0")
	if err != nil {
		return err
	}
	began := c.exec(ctx, "BEGIN IMMEDIATE")
	err = c.exec(ctx, "PRAGMA busy_timeout = "+busyTimeout[0][0])
	if err != nil {
		c.spoilt = true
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

func (s *sqlite) lock(ctx context.Context, c *session, keys []string) ([]row, error) {
	return parseRows(c.query(ctx, "SELECT k, hex(v), e FROM "+s.table+" WHERE k IN ("+list(keys, sqliteText)+")"))
}

func (s *sqlite) write(ctx context.Context, c *session, rows []row) error {
	values := list(rows, func(r row) string { return fmt.Sprintf("(%s,x'%x',%d)", sqliteText(r.key), r.value, r.expires) })
	return c.exec(ctx, "INSERT OR REPLACE INTO "+s.table+" (k, v, e) VALUES "+values)
}

func (s *sqlite) sweep(ctx context.Context, c *session, now int64) (int, error) {
	err := c.exec(ctx, "DELETE FROM "+s.table+" WHERE k IN (SELECT k FROM "+s.table+" WHERE "+expiredBy(now)+" LIMIT 4096)")
	if err != nil {
		return 0, err
	}
	changes, err := c.query(ctx, "SELECT changes()")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(changes[0][0])
}

func (s *sqlite) end(ctx context.Context, c *session, _ bool) error {
	start := time.Now()
	err := c.exec(ctx, "COMMIT")
	took := time.Since(start)

	s.mu.Lock()
	defer s.mu.Unlock()
	owed := max(s.restUntil.Sub(start), 0) + took/2
	s.restUntil = time.Now().Add(min(owed, longestRest))
	return err
}

func (s *sqlite) create(ctx context.Context, c *session, index string) error {
	err := c.exec(ctx, "CREATE TABLE "+s.table+" (k VARCHAR(64) PRIMARY KEY NOT NULL, v BLOB NOT NULL, e BIGINT NOT NULL)")
	if err != nil {
		return err
	}
	return c.exec(ctx, "CREATE INDEX "+index+" ON "+s.table+" (e)")
}

func sqliteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
