package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// longestName is the most that Postgres keeps of a name.
	longestName = 63
	// openTimeout ends the wait for a table that stays locked.
	openTimeout = 30 * time.Second
)

// Open returns a Store that looks after its own table: it makes the table if it
// is missing, and deletes the expired rows.
func Open(ctx context.Context, db *sql.DB, system System, table string) (*Store, error) {
	parts := strings.Split(table, ".")
	switch {
	case db == nil:
		return nil, errors.New("the *sql.DB is nil")
	case !slices.Contains([]System{Postgres, MySQL, SQLite}, system):
		return nil, fmt.Errorf("the dialect is %q: use Postgres, MySQL or SQLite", system)
	case len(parts) > 2 || slices.ContainsFunc(parts, badName):
		return nil, fmt.Errorf(`the table is %q: give "table" or "schema.table", with names of 1 to %d bytes`, table, longestName)
	case len(parts) == 2 && system == SQLite:
		return nil, fmt.Errorf("the table is %q: on SQLite, give a name without a dot", table)
	}
	s := newStore(sqlPool{db: db}, system, system.quote(parts...))
	s.sweeps = true

	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	// Looking first spares the app's user the right to create tables.
	if s.checkTable(ctx) == nil {
		return s, nil
	}
	index := system.quote(fmt.Sprintf("expiry_%08x", crc32.ChecksumIEEE([]byte(table))))
	notCreated := s.transact(ctx, openTimeout, func(c *session) (bool, error) { return true, s.dialect.create(ctx, c, index) })
	if err := s.checkTable(ctx); err != nil { // if it works, another instance may have made it
		return nil, fmt.Errorf("cannot use or create the table %q, with the columns k, v and e: %w", table, cmp.Or(notCreated, err))
	}
	return s, nil
}

func (s *Store) checkTable(ctx context.Context) error {
	_, err := s.read(ctx, "SELECT k, v, e FROM "+s.table+" WHERE 1 = 0")
	return err
}

func badName(name string) bool {
	return name == "" || len(name) > longestName || strings.ContainsRune(name, 0) || !utf8.ValidString(name)
}
