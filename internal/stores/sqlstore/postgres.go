package sqlstore

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// postgres uses only settings that end with the transaction, as PgBouncer requires.
type postgres struct{ table string }

func (postgres) fold(key string) string { return key }

func (postgres) mostKeys() int { return 2048 }

func (postgres) joining(ctx context.Context, c conn) (joining, error) {
	return firstJoining(ctx, c, "SET LOCAL lock_timeout = 0", semicolons, exceptQuery)
}

// begin sets two timeouts. The driver's sweep locks expired rows in no order. We
// give way to it and try again, well before the second after which Postgres would
// call it a deadlock. The other frees the rows of an instance that hangs.
func (postgres) begin(ctx context.Context, c *session, timeout time.Duration) error {
	const statement = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 250; SET LOCAL idle_in_transaction_session_timeout = %d"
	return c.queue(ctx, fmt.Sprintf(statement, min(max(10*timeout, 10*time.Second), time.Hour).Milliseconds()))
}

func (p postgres) lock(ctx context.Context, c *session, keys []string) ([]row, error) {
	// The keys go in a setting, so that the text of the query never changes. pgx
	// behind a wrapper prepares each text that it has not seen.
	if err := c.queue(ctx, "SELECT set_config('limiter.keys', "+array(keys)+", true) IS NULL"); err != nil {
		return nil, err
	}
	return parseRows(c.query(ctx, p.seed("current_setting('limiter.keys')")+" RETURNING k, encode(v, 'hex'), e"))
}

func (p postgres) await(ctx context.Context, c *session, keys []string, wait time.Duration) error {
	return c.queue(ctx, fmt.Sprintf("SET LOCAL lock_timeout = %d; %s", max(wait.Milliseconds(), 1), p.seed(array(keys))))
}

// seed gives each key a row and locks it, in one statement, so that the row cannot
// be deleted between the two.
func (p postgres) seed(keys string) string {
	return "INSERT INTO " + p.table + " AS t (k, v, e) SELECT k, '', 1 FROM unnest(" + keys + "::text[]) AS k ON CONFLICT (k) DO UPDATE SET e = t.e"
}

// write is an upsert, because that always uses the index. A join might scan the table.
func (p postgres) write(ctx context.Context, c *session, rows []row) error {
	keys, values, expiries := make([]string, len(rows)), make([]string, len(rows)), make([]string, len(rows))
	for i, r := range rows {
		keys[i], values[i], expiries[i] = r.key, hex.EncodeToString(r.value), strconv.FormatInt(r.expires, 10)
	}
	return c.queue(ctx, "INSERT INTO "+p.table+" (k, v, e) SELECT k, decode(v, 'hex'), e"+
		" FROM unnest("+array(keys)+"::text[], '{"+strings.Join(values, ",")+"}'::text[], '{"+strings.Join(expiries, ",")+"}'::bigint[]) AS r (k, v, e)"+
		" ON CONFLICT (k) DO UPDATE SET v = excluded.v, e = excluded.e")
}

func (p postgres) sweep(ctx context.Context, c *session, now int64) (int, error) {
	expired := "SELECT k FROM " + p.table + " WHERE " + expiredBy(now) + " ORDER BY e LIMIT 4096 FOR UPDATE SKIP LOCKED"
	count, err := c.query(ctx, "WITH swept AS (DELETE FROM "+p.table+" WHERE k = ANY (ARRAY("+expired+")) RETURNING 1) SELECT count(*) FROM swept")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count[0][0])
}

func (p postgres) create(ctx context.Context, c *session, index string) error {
	return c.exec(ctx, "CREATE TABLE "+p.table+" (k TEXT PRIMARY KEY, v BYTEA NOT NULL, e BIGINT NOT NULL); CREATE INDEX "+index+" ON "+p.table+" (e)")
}

func (postgres) end(ctx context.Context, c *session, wrote bool) error {
	if !wrote {
		return c.exec(ctx, "ROLLBACK") // which does not wait for the disk
	}
	return c.exec(ctx, "COMMIT")
}

// array returns the literal for an array of text. Each byte that could mean
// something goes in hexadecimal, so no setting or encoding changes how it is read.
func array(items []string) string {
	text := make([]byte, 0, len(items)*(len(items[0])+3)+8)
	text = append(text, "E'{"...)
	for _, item := range items {
		text = append(text, '"')
		for _, b := range []byte(item) {
			switch {
			case b == '"' || b == '\\':
				text = fmt.Appendf(text, `\x5c\x%02x`, b) // which the array needs escaped too
			case b == '\'' || b < ' ' || b > '~':
				text = fmt.Appendf(text, `\x%02x`, b)
			default:
				text = append(text, b)
			}
		}
		text = append(text, `",`...)
	}
	return string(text[:len(text)-1]) + "}'"
}
