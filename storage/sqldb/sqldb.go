// Package sqldb counts in Postgres, MySQL or SQLite through a *sql.DB, exactly
// across instances. An app that has a gofiber/storage driver for one of these
// does not need it: it passes the driver as limiter.Config.Storage.
package sqldb

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/limiter/limiter/internal/stores/custom"
	"github.com/limiter/limiter/internal/stores/sqlstore"
	"github.com/limiter/limiter/storage"
)

// Dialect is the kind of database behind a *sql.DB.
type Dialect string

// The dialects. MySQL is also MariaDB's.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite3"
)

// New returns a Counter for limiter.Config.Counter, and creates the table if it
// is missing. Give the same Counter to all your limiters: together they then use
// two of db's connections, and keep one while requests arrive if db has a bound of
// four or more. It deletes expired rows, and never closes db.
//
// table is a name, or a schema and a name with a dot between. It is quoted for
// you. ctx bounds only this call.
func New(ctx context.Context, db *sql.DB, dialect Dialect, table string) (storage.Counter, error) {
	store, err := sqlstore.Open(ctx, db, sqlstore.System(dialect), table)
	if err != nil {
		return nil, fmt.Errorf("sqldb: %w", err)
	}
	return &custom.Batched{Label: string(dialect), Driver: store.Driver(), CachesRefusals: true}, nil
}
