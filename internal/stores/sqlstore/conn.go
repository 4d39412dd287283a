package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"reflect"
	"sync"
	"time"
)

// pool is the app's pool of connections.
type pool interface {
	acquire(ctx context.Context) (conn, error)
	// spares reports whether we may keep a connection that has been idle so long.
	spares(idle time.Duration) bool
	// dropIdle closes the connections that nobody is using.
	dropIdle()
}

// conn takes statements that have their values written in. With parameters, no
// driver sends several statements in one round trip.
type conn interface {
	exec(ctx context.Context, statements string) error
	// query returns the rows of the last statement, as text.
	query(ctx context.Context, statements string) ([][]string, error)
	// release gives the connection back, and discard closes it.
	release()
	discard()
}

// sqlPool is a pool of database/sql.
type sqlPool struct {
	db *sql.DB
	// sparesNone is for the sqlite3 driver's own pool. In memory, each of its
	// connections is another database, so the driver must get the one that we used.
	sparesNone bool
}

func (p sqlPool) acquire(ctx context.Context) (conn, error) {
	c, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return sqlConn{c, packageOf(p.db.Driver()) == pgxModule+"/stdlib"}, nil
}

// spares says no for a pool without a bound, in which nobody waits.
func (p sqlPool) spares(idle time.Duration) bool {
	return !p.sparesNone && p.db.Stats().MaxOpenConnections >= roomyPool && idle < time.Minute && !p.closed()
}

// closed relies on Conn, which looks at that before it looks at its context.
func (p sqlPool) closed() bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := p.db.Conn(ended)
	return !errors.Is(err, context.Canceled)
}

// dropIdle takes them all at once and waits little, because a driver may ping
// each one first. database/sql closes those that fail the ping.
func (p sqlPool) dropIdle() {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	var wg sync.WaitGroup
	for range p.db.Stats().Idle {
		wg.Go(func() {
			if c, err := p.acquire(ctx); err == nil {
				c.discard()
			}
		})
	}
	wg.Wait()
}

type sqlConn struct {
	*sql.Conn
	isPgx bool
}

func (c sqlConn) exec(ctx context.Context, statements string) error {
	_, err := c.ExecContext(ctx, statements)
	return err
}

func (c sqlConn) query(ctx context.Context, statements string) (table [][]string, err error) {
	if c.isPgx {
		err = c.Raw(func(driverConn any) error {
			table, err = queryPgx(ctx, reflect.ValueOf(driverConn), statements)
			return err
		})
		return table, err
	}
	rows, err := c.QueryContext(ctx, statements)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		columns, _ := rows.Columns()
		if len(columns) == 0 {
			continue
		}
		table, err = scanAll(rows, len(columns))
		if err != nil {
			return nil, err
		}
	}
	return table, rows.Err()
}

func scanAll(rows *sql.Rows, columns int) (table [][]string, err error) {
	into := make([]any, columns)
	for rows.Next() {
		fields := make([]string, columns)
		for i := range fields {
			into[i] = &fields[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		table = append(table, fields)
	}
	return table, rows.Err()
}

func (c sqlConn) release() { _ = c.Close() }

func (c sqlConn) discard() { _ = c.Raw(func(any) error { return driver.ErrBadConn }) }
