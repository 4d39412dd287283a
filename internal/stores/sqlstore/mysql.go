package sqlstore

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

const killTimeout = time.Second

// mysql changes no setting, since each would last for the app's session. Its
// locking statements name the index, because a scan locks every row that it passes.
type mysql struct {
	table   string
	connect func(context.Context, func(*session) error) error
}

// fold is needed because the key column ignores case.
func (mysql) fold(key string) string { return strings.ToLower(key) }

func (mysql) mostKeys() int { return 512 }

// joining finds semicolons if the DSN has multiStatements.
func (mysql) joining(ctx context.Context, c conn) (joining, error) {
	return firstJoining(ctx, c, "DO 1", semicolons, block, apart)
}

func (mysql) begin(ctx context.Context, c *session, _ time.Duration) error {
	return c.queue(ctx, "START TRANSACTION")
}

// lock inserts, because FOR UPDATE on a missing row would lock the gap around it,
// and deadlock with other keys. The SELECT locks too, or it could read from a
// snapshot that is older than the locks.
func (m mysql) lock(ctx context.Context, c *session, keys []string) (rows []row, err error) {
	start := "INSERT /* " + rand.Text() + " */"
	seeds := list(keys, func(key string) string { return "(" + mysqlText(key) + ",'',1)" })
	err = c.queue(ctx, start+" INTO "+m.table+" (k, v, e) VALUES "+seeds+" ON DUPLICATE KEY UPDATE e = e")
	if err == nil {
		rows, err = parseRows(c.query(ctx, "SELECT k, hex(v), e FROM "+m.rowsOf(keys)+" FOR UPDATE"))
	}
	if err != nil && ctx.Err() != nil {
		c.spoilt = true
		go m.kill(start)
	}
	return rows, err
}

// kill ends our statement that starts so, whose connection we have given up.
// MySQL would let it wait for 50 seconds, and keep the rows that it has locked.
func (m mysql) kill(start string) {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	_ = m.connect(ctx, func(c *session) error {
		threads, err := c.query(ctx, "SELECT id FROM information_schema.processlist WHERE info LIKE '"+start+"%'")
		if len(threads) == 0 {
			return err
		}
		return c.exec(ctx, "KILL "+threads[0][0])
	})
}

// await bounds the wait twice: MariaDB reads the first comment, and MySQL the second.
func (m mysql) await(ctx context.Context, c *session, keys []string, wait time.Duration) error {
	const bound = "/*M! SET STATEMENT max_statement_time = %f FOR */ SELECT /*+ MAX_EXECUTION_TIME(%d) */"
	if err := c.flush(ctx); err != nil { // a block would ignore the bound
		return err
	}
	_, err := c.query(ctx, fmt.Sprintf(bound, wait.Seconds(), max(wait.Milliseconds(), 1))+" k, length(v) FROM "+m.rowsOf(keys)+" FOR UPDATE")
	return err
}

func (m mysql) write(ctx context.Context, c *session, rows []row) error {
	values := list(rows, func(r row) string { return fmt.Sprintf("(%s,x'%x',%d)", mysqlText(r.key), r.value, r.expires) })
	return c.queue(ctx, "INSERT INTO "+m.table+" (k, v, e) VALUES "+values+" ON DUPLICATE KEY UPDATE v = VALUES(v), e = VALUES(e)")
}

// sweep finds the rows without a lock, which on the index of e would hold up new
// keys. It takes under 1,000, since MariaDB turns a longer list into a join.
func (m mysql) sweep(ctx context.Context, c *session, now int64) (int, error) {
	const most = " LIMIT 990"
	const skipLocked = " FOR UPDATE /*!80001 SKIP LOCKED */ /*M!100600 SKIP LOCKED */"
	found, err := c.query(ctx, "SELECT k FROM "+m.table+" WHERE "+expiredBy(now)+most)
	if len(found) == 0 {
		return 0, err
	}
	found, err = c.query(ctx, "SELECT k FROM "+m.rowsOf(firstColumn(found))+" AND "+expiredBy(now)+skipLocked)
	if len(found) == 0 {
		return 0, err
	}
	// Without the join, a DELETE of most of the table scans it, whatever index it
	// names. An alias for the table would need the DSN to name a database.
	ours := "(SELECT k AS swept FROM " + m.rowsOf(firstColumn(found)) + " AND " + expiredBy(now) + most + ") AS ours"
	return len(found), c.queue(ctx, "DELETE "+m.table+" FROM "+ours+" STRAIGHT_JOIN "+m.table+" FORCE INDEX (PRIMARY) ON k = swept")
}

func (m mysql) create(ctx context.Context, c *session, index string) error {
	return c.exec(ctx, "CREATE TABLE "+m.table+" (k VARCHAR(64) PRIMARY KEY, v BLOB NOT NULL, e BIGINT NOT NULL, INDEX "+index+" (e)) ENGINE=InnoDB")
}

// end always commits: to roll back an insert can deadlock those who wait for its row.
func (mysql) end(ctx context.Context, c *session, _ bool) error { return c.exec(ctx, "COMMIT") }

func (m mysql) rowsOf(keys []string) string {
	return m.table + " FORCE INDEX (PRIMARY) WHERE k IN (" + list(keys, mysqlText) + ")"
}

// mysqlText is in hexadecimal, which no sql_mode or encoding reads differently.
func mysqlText(text string) string { return "x'" + hex.EncodeToString([]byte(text)) + "'" }
