package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"reflect"
)

// pgxPool is a *pgxpool.Pool. We reach it by reflection, so that an app without
// Postgres does not depend on pgx. The tests in e2e hold this to the real one.
type pgxPool struct {
	pool                 reflect.Value
	take, execute, query reflect.Value // Pool.Acquire, Conn.Exec and Conn.Query
	mode                 any
}

type pgxRows interface {
	cursor
	Close()
}

type releaser interface{ Release() }

var (
	contextType = reflect.TypeFor[context.Context]()
	errorType   = reflect.TypeFor[error]()
	anyType     = reflect.TypeFor[any]()

	errPgx = errors.New("its pool lacks the methods of pgx v5")
)

func bindPgx(pool reflect.Value) (*pgxPool, error) {
	acquire, found := pool.Type().MethodByName("Acquire")
	if !found || !fits(acquire, reflect.TypeFor[releaser](), contextType) {
		return nil, errPgx
	}
	connType := acquire.Type.Out(0)
	execute, hasExec := connType.MethodByName("Exec")
	query, hasQuery := connType.MethodByName("Query")
	mode, hasMode := unpreparedMode(resultOf(connType.MethodByName("Conn")))
	statement := []reflect.Type{contextType, reflect.TypeFor[string](), reflect.TypeFor[[]any]()}
	if !hasExec || !hasQuery || !hasMode || !fits(execute, anyType, statement...) || !fits(query, reflect.TypeFor[pgxRows](), statement...) {
		return nil, errPgx
	}
	return &pgxPool{pool, acquire.Func, execute.Func, query.Func, mode}, nil
}

// fits reports whether m takes the parameters, and returns a result and an error.
func fits(m reflect.Method, result reflect.Type, parameters ...reflect.Type) bool {
	t := m.Type
	if !m.Func.IsValid() || t.NumIn() != 1+len(parameters) || t.NumOut() != 2 || t.IsVariadic() != (len(parameters) > 1) {
		return false
	}
	for i, parameter := range parameters {
		if t.In(1+i) != parameter {
			return false
		}
	}
	return t.Out(0).Implements(result) && t.Out(1) == errorType
}

// resultOf returns the type of a method's only result, or nil.
func resultOf(m reflect.Method, found bool) reflect.Type {
	if !found || m.Type.NumOut() != 1 {
		return nil
	}
	return m.Type.Out(0)
}

// unpreparedMode returns pgx.QueryExecModeExec, given the type *pgx.Conn. By
// default pgx prepares statements by name, which PgBouncer may not keep track of.
func unpreparedMode(connType reflect.Type) (mode any, found bool) {
	if connType == nil {
		return nil, false
	}
	config := resultOf(connType.MethodByName("Config"))
	if config == nil || config.Kind() != reflect.Pointer || config.Elem().Kind() != reflect.Struct {
		return nil, false
	}
	field, found := config.Elem().FieldByName("DefaultQueryExecMode")
	if !found || field.Type.Kind() != reflect.Int32 {
		return nil, false
	}
	for number := range 16 {
		mode := reflect.ValueOf(number).Convert(field.Type).Interface()
		if fmt.Sprint(mode) == "exec" {
			return mode, true
		}
	}
	return nil, false
}

func (p *pgxPool) acquire(ctx context.Context) (conn, error) {
	c, err := outcome(p.take.Call([]reflect.Value{p.pool, reflect.ValueOf(ctx)}))
	if err != nil {
		return nil, err
	}
	return pgxConn{p, c}, nil
}

func outcome(results []reflect.Value) (reflect.Value, error) {
	err, _ := results[1].Interface().(error)
	return results[0], err
}

type pgxConn struct {
	pool *pgxPool
	conn reflect.Value
}

func (c pgxConn) call(ctx context.Context, method reflect.Value, statement string, args []any) (reflect.Value, error) {
	args = append([]any{c.pool.mode}, args...)
	return outcome(method.CallSlice([]reflect.Value{c.conn, reflect.ValueOf(ctx), reflect.ValueOf(statement), reflect.ValueOf(args)}))
}

func (c pgxConn) exec(ctx context.Context, statement string, args ...any) error {
	_, err := c.call(ctx, c.pool.execute, statement, args)
	return err
}

func (c pgxConn) scan(ctx context.Context, statement string, args []any, into func() []any) error {
	result, err := c.call(ctx, c.pool.query, statement, args)
	if err != nil {
		return err
	}
	rows := result.Interface().(pgxRows)
	defer rows.Close()
	return scanAll(rows, into)
}

// discard has nothing to do: pgxpool drops a connection that comes back broken or in a transaction.
func (pgxConn) discard() {}

func (c pgxConn) release() { c.conn.Interface().(releaser).Release() }
