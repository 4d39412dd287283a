package sqlstore

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// System is a kind of database, by the name of its gofiber/storage driver.
type System string

// The databases that we can count in.
const (
	Postgres System = "postgres"
	MySQL    System = "mysql"
	SQLite   System = "sqlite3"
)

// quote makes SQL of a name, given by its parts: a schema, perhaps, and a table.
func (s System) quote(parts ...string) string {
	mark := "`"
	if s == Postgres {
		mark = `"`
	}
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = mark + strings.ReplaceAll(part, mark, mark+mark) + mark
	}
	return strings.Join(quoted, ".")
}

// dialect is the statements of one System, on one table.
type dialect interface {
	// fold returns the spelling of key that the table is given.
	fold(key string) string
	// mostKeys is how many keys lock and write take at once.
	mostKeys() int
	// joining finds out how statements can share a round trip.
	joining(ctx context.Context, c conn) (joining, error)

	begin(ctx context.Context, c *session, timeout time.Duration) error
	// lock keeps other writers from the keys, which are sorted, and returns their
	// rows. A key that had none gets an expired row, or is left out.
	lock(ctx context.Context, c *session, keys []string) ([]row, error)
	write(ctx context.Context, c *session, rows []row) error
	// sweep deletes some expired rows, passes over those that are locked, and
	// returns their number. It takes more for each round trip than a batch can add.
	sweep(ctx context.Context, c *session, now int64) (int, error)
	// create makes the table, and its index on e under the quoted name.
	create(ctx context.Context, c *session, index string) error
	end(ctx context.Context, c *session, wrote bool) error
}

// server is a dialect whose database is reached over a network, and locks single rows.
type server interface {
	// await fails as contended if one of the keys stays locked for so long.
	await(ctx context.Context, c *session, keys []string, wait time.Duration) error
}

type row struct {
	key     string
	value   []byte
	expires int64
}

func (r row) expired(now int64) bool { return r.expires != 0 && r.expires <= now }

// expiredBy is the same test in SQL.
func expiredBy(now int64) string { return fmt.Sprint("e BETWEEN 1 AND ", now) }

// parseRows takes the result of a query for k, v in hexadecimal, and e.
func parseRows(table [][]string, err error) ([]row, error) {
	if err != nil {
		return nil, err
	}
	rows := make([]row, len(table))
	for i, fields := range table {
		value, badValue := hex.DecodeString(fields[1])
		expires, badExpiry := strconv.ParseInt(fields[2], 10, 64)
		if err := cmp.Or(badValue, badExpiry); err != nil {
			return nil, err
		}
		rows[i] = row{fields[0], value, expires}
	}
	return rows, nil
}

// list returns the SQL for each item, with commas between.
func list[Item any](items []Item, sql func(Item) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = sql(item)
	}
	return strings.Join(parts, ",")
}

// firstColumn returns the keys that a query found.
func firstColumn(table [][]string) []string {
	keys := make([]string, len(table))
	for i, fields := range table {
		keys[i] = fields[0]
	}
	return keys
}
