package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"
	"slices"
	"sync"
)

// pool is the app's pool of connections.
type pool interface {
	acquire(ctx context.Context) (conn, error)
}

type conn interface {
	exec(ctx context.Context, statement string, args ...any) error
	// scan runs a query, and puts each row where into says.
	scan(ctx context.Context, statement string, args []any, into func() []any) error
	// discard keeps the connection from being used again.
	discard()
	release()
}

// query runs a statement that returns k, v and e.
func query(ctx context.Context, c conn, statement string, args ...any) (rows []row, err error) {
	err = c.scan(ctx, statement, args, func() []any {
		rows = append(rows, row{})
		r := &rows[len(rows)-1]
		return []any{&r.key, &r.value, &r.expires}
	})
	return rows, err
}

// cursor is what the rows of database/sql and of pgx have in common.
type cursor interface {
	Next() bool
	Scan(into ...any) error
	Err() error
}

func scanAll(rows cursor, into func() []any) error {
	for rows.Next() {
		if err := rows.Scan(into()...); err != nil {
			return err
		}
	}
	return rows.Err()
}

// sqlPool is a pool of database/sql.
type sqlPool struct {
	db *sql.DB

	inspect sync.Once
	options []any // go before each statement's arguments
}

func (p *sqlPool) acquire(ctx context.Context) (conn, error) {
	c, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	p.inspect.Do(func() {
		_ = c.Raw(func(driverConn any) error {
			if mode, isPgx := unpreparedMode(resultOf(reflect.TypeOf(driverConn).MethodByName("Conn"))); isPgx {
				p.options = []any{mode}
			}
			return nil
		})
	})
	return sqlConn{c, p.options}, nil
}

type sqlConn struct {
	*sql.Conn
	options []any
}

func (c sqlConn) exec(ctx context.Context, statement string, args ...any) error {
	_, err := c.ExecContext(ctx, statement, slices.Concat(c.options, args)...)
	return err
}

func (c sqlConn) scan(ctx context.Context, statement string, args []any, into func() []any) error {
	rows, err := c.QueryContext(ctx, statement, slices.Concat(c.options, args)...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return scanAll(rows, into)
}

func (c sqlConn) discard() { _ = c.Raw(func(any) error { return driver.ErrBadConn }) }

func (c sqlConn) release() { _ = c.Close() }
