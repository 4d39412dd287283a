package sqlstore

import (
	"context"
	"reflect"
	"time"

	"github.com/limiter/limiter/internal/text"
)

// We reach pgx by reflection, so that an app without Postgres does not depend on
// it. Every method used here has been in version 5 from its start.
const pgxModule = "github.com/jackc/pgx/v5"

// pgxPool is a *pgxpool.Pool.
type pgxPool struct{ pool reflect.Value }

func (p pgxPool) acquire(ctx context.Context) (conn, error) {
	c, err := outcome(call(p.pool.MethodByName("Acquire"), ctx))
	if err != nil {
		return nil, err
	}
	return pgxConn{c}, nil
}

// spares says yes only briefly, unless the pool is full: its Close waits for us.
func (p pgxPool) spares(idle time.Duration) bool {
	stat := call(p.pool.MethodByName("Stat"))[0].Interface().(interface {
		MaxConns() int32
		AcquiredConns() int32
	})
	return stat.MaxConns() >= roomyPool && (idle < reviewEvery || stat.AcquiredConns() == stat.MaxConns())
}

func (p pgxPool) dropIdle() {
	for _, c := range call(p.pool.MethodByName("AcquireAllIdle"), context.Background())[0].Seq2() {
		pgxConn{c}.discard()
	}
}

// pgxConn is a *pgxpool.Conn.
type pgxConn struct{ conn reflect.Value }

func (c pgxConn) exec(ctx context.Context, statements string) error {
	_, err := c.query(ctx, statements)
	return err
}

func (c pgxConn) query(ctx context.Context, statements string) ([][]string, error) {
	return queryPgx(ctx, c.conn, statements)
}

func (c pgxConn) release() { call(c.conn.MethodByName("Release")) }

// discard takes the connection out of the pool first. The pool would keep its
// place for 15 seconds, while it waits for a server that may be gone.
func (c pgxConn) discard() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	call(call(c.conn.MethodByName("Hijack"))[0].MethodByName("Close"), ctx)
}

// queryPgx takes a connection of pgxpool or of stdlib. It goes down to the
// *pgconn.PgConn, the only layer that returns the results of several statements.
// That layer prepares nothing, which suits PgBouncer.
func queryPgx(ctx context.Context, conn reflect.Value, statements string) ([][]string, error) {
	conn = call(conn.MethodByName("Conn"))[0]
	conn = call(conn.MethodByName("PgConn"))[0]
	reader := call(conn.MethodByName("Exec"), ctx, statements)[0]
	results, err := outcome(call(reader.MethodByName("ReadAll")))
	if err != nil || results.Len() == 0 {
		return nil, err
	}
	rows := results.Index(results.Len() - 1).Elem().FieldByName("Rows").Interface().([][][]byte)
	table := make([][]string, len(rows))
	for i, fields := range rows {
		table[i] = make([]string, len(fields))
		for j, field := range fields {
			table[i][j] = text.String(field) // which ReadAll has copied
		}
	}
	return table, nil
}

func call(method reflect.Value, args ...any) []reflect.Value {
	values := make([]reflect.Value, len(args))
	for i, arg := range args {
		values[i] = reflect.ValueOf(arg)
	}
	return method.Call(values)
}

func outcome(results []reflect.Value) (reflect.Value, error) {
	err, _ := results[1].Interface().(error)
	return results[0], err
}
