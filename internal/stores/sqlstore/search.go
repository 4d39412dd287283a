package sqlstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
)

const searchTimeout = 5 * time.Second

// candidates lists the schema and name of each table that has the columns k, v and e.
var candidates = map[System]string{
	Postgres: catalogQuery,
	MySQL:    catalogQuery,
	SQLite:   "SELECT 'main', t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name IN ('k', 'v', 'e') GROUP BY t.name HAVING count(*) = 3",
}

const catalogQuery = "SELECT table_schema, table_name FROM information_schema.columns WHERE column_name IN ('k', 'v', 'e') GROUP BY table_schema, table_name HAVING count(*) = 3"

// search is for a driver whose statements we cannot read. It has the driver
// store a marker, and looks for the table where that lands.
func search(driver Storage, p pool, system System) (table string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), searchTimeout)
	defer cancel()
	marker := keyhash.Prefix + strings.ToLower(rand.Text())
	written := make(chan error, 1)
	go func() { written <- driver.Set(marker, []byte("marker"), 2*searchTimeout) }()
	select {
	case err = <-written:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		table, err = tableWith(ctx, p, system, marker)
	}
	if err != nil {
		return "", fmt.Errorf("its table was not found: %w", err)
	}
	return table, nil
}

func tableWith(ctx context.Context, p pool, system System, marker string) (string, error) {
	c, err := p.acquire(ctx)
	if err != nil {
		return "", err
	}
	defer c.release()
	names, err := c.query(ctx, candidates[system])
	if err != nil {
		return "", err
	}
	for _, name := range names {
		table := system.quote(name...)
		rows, err := c.query(ctx, "SELECT k FROM "+table+" WHERE k = '"+marker+"'")
		if err == nil && len(rows) == 1 {
			return table, nil
		}
	}
	return "", errors.New("no table with the columns k, v and e has what it stores")
}
