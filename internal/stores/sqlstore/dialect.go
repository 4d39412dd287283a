package sqlstore

import (
	"context"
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

// dialect returns nil for an unknown System. table is SQL, and so already quoted.
func (s System) dialect(table string) dialect {
	switch s {
	case Postgres:
		return postgres{table}
	case MySQL:
		return mysql{table}
	case SQLite:
		return &sqlite{table: table}
	}
	return nil
}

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
	begin(ctx context.Context, c conn, timeout time.Duration) error
	// lock keeps other writers from the keys, which are sorted, and returns their
	// rows. A key that had none gets an expired row, or is left out.
	lock(ctx context.Context, c conn, keys []string) ([]row, error)
	write(ctx context.Context, c conn, rows []row) error
	// remove deletes rows that are locked.
	remove(ctx context.Context, c conn, keys []string) error
	end(ctx context.Context, c conn, wrote bool) error
	// create makes the table, and its index on e under the quoted name.
	create(ctx context.Context, c conn, index string) error
}

type row struct {
	key     string
	value   []byte
	expires int64
}

func (r row) expired(now int64) bool { return r.expires != 0 && r.expires <= now }

// list returns item n times, with commas between.
func list(item string, n int) string { return item + strings.Repeat(","+item, n-1) }

func keyArguments(keys []string) []any {
	args := make([]any, len(keys))
	for i, key := range keys {
		args[i] = key
	}
	return args
}

func rowArguments(rows []row) []any {
	args := make([]any, 0, 3*len(rows))
	for _, r := range rows {
		args = append(args, r.key, r.value, r.expires)
	}
	return args
}
