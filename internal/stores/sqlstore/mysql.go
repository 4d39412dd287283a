package sqlstore

import (
	"context"
	"strings"
	"time"
)

type mysql struct{ table string }

// fold is needed because the key column ignores case.
func (mysql) fold(key string) string { return strings.ToLower(key) }

func (mysql) begin(ctx context.Context, c conn, _ time.Duration) error { return c.exec(ctx, "BEGIN") }

// lock inserts, because FOR UPDATE on a missing row would lock the gap around it,
// and deadlock with other keys. The SELECT locks too, or it could read from a
// snapshot that is older than the locks.
func (m mysql) lock(ctx context.Context, c conn, keys []string) ([]row, error) {
	args := keyArguments(keys)
	err := c.exec(ctx, "INSERT INTO "+m.table+" (k, v, e) VALUES "+list("(?,'',1)", len(keys))+" ON DUPLICATE KEY UPDATE e = e", args...)
	if err != nil {
		return nil, err
	}
	return query(ctx, c, "SELECT k, v, e FROM "+m.table+" FORCE INDEX (PRIMARY) WHERE k IN ("+list("?", len(keys))+") FOR UPDATE", args...)
}

func (m mysql) write(ctx context.Context, c conn, rows []row) error {
	return c.exec(ctx, "INSERT INTO "+m.table+" (k, v, e) VALUES "+list("(?,?,?)", len(rows))+
		" ON DUPLICATE KEY UPDATE v = VALUES(v), e = VALUES(e)", rowArguments(rows)...)
}

// remove names the index, because a scan would lock every row that it passes.
func (m mysql) remove(ctx context.Context, c conn, keys []string) error {
	return c.exec(ctx, "DELETE t FROM "+m.table+" AS t FORCE INDEX (PRIMARY) WHERE k IN ("+list("?", len(keys))+")", keyArguments(keys)...)
}

// end always commits: to roll back an insert can deadlock those who wait for its row.
func (mysql) end(ctx context.Context, c conn, _ bool) error { return c.exec(ctx, "COMMIT") }

func (m mysql) create(ctx context.Context, c conn, index string) error {
	return c.exec(ctx, "CREATE TABLE "+m.table+" (k VARCHAR(64) PRIMARY KEY, v BLOB NOT NULL, e BIGINT NOT NULL, INDEX "+index+" (e)) ENGINE=InnoDB")
}
