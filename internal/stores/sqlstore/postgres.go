package sqlstore

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

type postgres struct{ table string }

func (postgres) fold(key string) string { return key }

// begin uses only settings that end with the transaction, as PgBouncer requires.
//
// The driver's sweep locks expired rows in no order. We give way to it and try
// again, well before the second after which Postgres would call it a deadlock.
// The other timeout frees the rows of an instance that hangs while it holds them.
func (postgres) begin(ctx context.Context, c conn, timeout time.Duration) error {
	const statement = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 250; SET LOCAL idle_in_transaction_session_timeout = %d"
	return c.exec(ctx, fmt.Sprintf(statement, min(max(10*timeout, 10*time.Second), time.Hour).Milliseconds()))
}

// lock seeds and locks in one statement, so that a row cannot be deleted between the two.
func (p postgres) lock(ctx context.Context, c conn, keys []string) ([]row, error) {
	source, arg := "VALUES ($1, '', 1)", keys[0] // which is quicker to plan
	if len(keys) > 1 {
		source, arg = "SELECT k, ''::bytea, 1 FROM unnest($1::text[]) AS k", array(keys)
	}
	return query(ctx, c, "INSERT INTO "+p.table+" AS t (k, v, e) "+source+" ON CONFLICT (k) DO UPDATE SET e = t.e RETURNING k, v, e", arg)
}

// write is an upsert for several rows, because that always uses the index. A
// join might scan the table.
func (p postgres) write(ctx context.Context, c conn, rows []row) error {
	if len(rows) == 1 {
		return c.exec(ctx, "UPDATE "+p.table+" SET v = $2, e = $3 WHERE k = $1", rowArguments(rows)...)
	}
	keys, values, expiries := make([]string, len(rows)), make([]string, len(rows)), make([]string, len(rows))
	for i, r := range rows {
		keys[i], values[i], expiries[i] = r.key, hex.EncodeToString(r.value), strconv.FormatInt(r.expires, 10)
	}
	return c.exec(ctx, "INSERT INTO "+p.table+" (k, v, e) SELECT k, decode(v, 'hex'), e FROM unnest($1::text[], $2::text[], $3::bigint[]) AS r (k, v, e)"+
		" ON CONFLICT (k) DO UPDATE SET v = excluded.v, e = excluded.e", array(keys), array(values), array(expiries))
}

func (p postgres) remove(ctx context.Context, c conn, keys []string) error {
	return c.exec(ctx, "DELETE FROM "+p.table+" WHERE k = ANY ($1::text[])", array(keys))
}

func (postgres) end(ctx context.Context, c conn, wrote bool) error {
	if !wrote {
		return c.exec(ctx, "ROLLBACK") // which does not wait for the disk
	}
	return c.exec(ctx, "COMMIT")
}

func (p postgres) create(ctx context.Context, c conn, index string) error {
	return c.exec(ctx, "CREATE TABLE "+p.table+" (k TEXT PRIMARY KEY, v BYTEA NOT NULL, e BIGINT NOT NULL); CREATE INDEX "+index+" ON "+p.table+" (e)")
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// array returns an array in its text form, which every driver can pass as a parameter.
func array(items []string) string {
	var text strings.Builder
	text.Grow(len(items) * (len(items[0]) + 4))
	separator := `{"`
	for _, item := range items {
		text.WriteString(separator)
		text.WriteString(arrayEscapes.Replace(item))
		separator = `","`
	}
	text.WriteString(`"}`)
	return text.String()
}
