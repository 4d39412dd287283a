package e2e

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/sqlite3/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testcounter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/sqldb"
)

// database is a SQL server, and the ways to reach it.
type database struct {
	dialect         sqldb.Dialect
	driver, address string
	ownTable        string // a name that a user might give the gofiber driver, as SQL
	open            func(table string) (fiber.Storage, error)
}

func postgresAt(url string) database {
	return database{sqldb.Postgres, "pgx", url, `"public"."Shop limits"`, func(table string) (fiber.Storage, error) { return openPostgres(url, table) }}
}

func mysqlAt(dsn string) database {
	return database{sqldb.MySQL, "mysql", dsn, "test.shop_limits", func(table string) (fiber.Storage, error) { return openMySQL(dsn, table) }}
}

func sqliteAt(file string) database {
	return database{sqldb.SQLite, "sqlite3", file, "shop_limits", func(table string) (fiber.Storage, error) {
		return sqlite3.New(sqlite3.Config{Database: file, Table: table}), nil
	}}
}

func (d database) connect(t *testing.T) *sql.DB {
	db, err := sql.Open(d.driver, d.address)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func (d database) storage(t *testing.T, table string) fiber.Storage {
	store, err := d.open(table)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func (d database) counter(t *testing.T, db *sql.DB, table string) storage.Counter {
	counter, err := sqldb.New(t.Context(), db, d.dialect, table)
	testserver.Must(t, err)
	return counter
}

func execute(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.Exec(statement)
	testserver.Must(t, err)
}

func number(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	testserver.Must(t, db.QueryRow(query).Scan(&n))
	return n
}

func takeOne() storage.Op {
	return storage.Op{Cost: 1, Limits: []storage.Limit{{Max: 5, Window: time.Minute.Microseconds()}}, At: time.Now().UnixMicro()}
}

func take(t *testing.T, counter storage.Counter, key string, wantRemaining int64) {
	t.Helper()
	res, err := counter.Apply(t.Context(), key, takeOne())
	if err != nil || res.Usages[0].Remaining != wantRemaining {
		t.Fatalf("%s: got %+v, %v; want %d remaining", key, res, err, wantRemaining)
	}
}

func testSQL(t *testing.T, d database) {
	t.Run("StoredCountsGoOn", d.storedCountsGoOn)
	t.Run("ManyKeys", d.manyKeys)
	t.Run("Sweep", d.sweep)
	t.Run("NamesStayText", d.namesStayText)
	t.Run("ForeignRow", d.foreignRow)
}

// opaque has a driver's methods, and hides its fields.
type opaque[Client any] struct {
	fiber.Storage
	client Client
}

func (o opaque[Client]) Conn() Client { return o.client }

// A wrapper without Unwrap counts with Get and Set, as the first release did.
func (d database) storedCountsGoOn(t *testing.T) {
	store := d.storage(t, d.ownTable)
	hidden := opaque[*sql.DB]{store, d.connect(t)}
	for i, way := range []fiber.Storage{struct{ fiber.Storage }{store}, store, traced{traced{store}}, hidden} {
		events := new(backends)
		wantExact(t, 1, 1, always(newLimiter(t, limiter.Config{Name: fmt.Sprint("way", i), Storage: way, Observer: events}), "k"))
		if backend := events.last.Load(); (backend == string(d.dialect)) != (i > 0) {
			t.Errorf("a %T counts in %q, want the SQL backend for all but the wrapper without Unwrap", way, backend)
		}
		take(t, testcounter.On(way), "k", int64(4-i))
	}
	take(t, testcounter.On(struct{ fiber.Storage }{store}), "k", 0)
}

// backends notes where the last decision was made.
type backends struct{ last atomic.Value }

func (b *backends) OnDecision(d limiter.Decision) { b.last.Store(d.Backend) }
func (*backends) OnStorage(limiter.StorageEvent)  {}

// Instances meet on new rows in every order, with more keys than one statement takes.
func (d database) manyKeys(t *testing.T) {
	var instances []*limiter.Limiter
	var pools []*sql.DB
	for range 3 {
		db := d.connect(t)
		db.SetMaxIdleConns(100)
		cfg := limiter.Config{Name: "many", Max: 2, KeyPrefix: "Shop:", Counter: d.counter(t, db, "many"), StorageTimeout: patient}
		instances, pools = append(instances, newLimiter(t, cfg)), append(pools, db)
	}
	wantExact(t, 1800, 1200, spread(instances, 600))
	for _, db := range pools {
		if n := db.Stats().OpenConnections; n > 2 {
			t.Errorf("an instance used %d connections, want at most 2", n)
		}
	}
}

func (d database) sweep(t *testing.T) {
	db := d.connect(t)
	counter := d.counter(t, db, "swept")
	rows := fmt.Sprintf("('forever', 'x', 0), ('later', 'x', %d)", time.Now().Unix()+3600)
	for i := range 600 {
		rows += fmt.Sprintf(", ('old%d', 'x', %d)", i, time.Now().Unix()-1)
	}
	execute(t, db, "INSERT INTO swept (k, v, e) VALUES "+rows)
	take(t, counter, "old7", 4)
	testserver.Eventually(t, patient, "the expired rows to go", func() bool { return number(t, db, "SELECT count(*) FROM swept") == 3 })
	take(t, counter, "old7", 3)
	if left := int64(number(t, db, "SELECT e FROM swept WHERE k = 'old7'")) - time.Now().Unix(); left < 40 || left > 65 {
		t.Errorf("a minute's count expires in %d s, want 40 to 65", left)
	}
}

func (d database) namesStayText(t *testing.T) {
	counter := d.counter(t, d.connect(t), "a\"b`c'; drop table swept; --")
	for _, key := range []string{`it's`, `"},{\`, "NULL"} {
		take(t, counter, key, 4)
		take(t, counter, key, 3)
	}
}

func (d database) foreignRow(t *testing.T) {
	db := d.connect(t)
	counter := d.counter(t, db, "mixed")
	execute(t, db, "INSERT INTO mixed (k, v, e) VALUES ('theirs', 'a session', 0)")
	op := takeOne()
	if _, err := counter.Apply(t.Context(), "theirs", op); !errors.Is(err, storage.ErrForeignValue) {
		t.Errorf("got %v, want ErrForeignValue", err)
	}
	op.Kind = storage.Reset
	_, err := counter.Apply(t.Context(), "theirs", op)
	testserver.Must(t, err)
	take(t, counter, "theirs", 4)
}

func TestBadSQLSettings(t *testing.T) {
	db := sqliteAt(t.TempDir() + "/limits.db").connect(t)
	execute(t, db, "CREATE TABLE users (id INTEGER)")
	for _, c := range []struct {
		db          *sql.DB
		dialect     sqldb.Dialect
		table, want string
	}{
		{nil, sqldb.SQLite, "limits", "is nil"},
		{db, "oracle", "limits", "use Postgres, MySQL or SQLite"},
		{db, sqldb.SQLite, "", "names of 1 to 63 bytes"},
		{db, sqldb.SQLite, "a.b.c", `"schema.table"`},
		{db, sqldb.SQLite, "users", "the columns k, v and e"},
	} {
		if _, err := sqldb.New(t.Context(), c.db, c.dialect, c.table); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q, %q: got %v, want %q", c.dialect, c.table, err, c.want)
		}
	}
}

// rowCounter is a Counter as a user would write it: a transaction for each call.
type rowCounter struct{ db *sql.DB }

func (c rowCounter) Apply(ctx context.Context, key string, op storage.Op) (res storage.Result, _ error) {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return res, err
	}
	defer func() { _ = tx.Rollback() }()
	var stored []byte
	err = tx.QueryRowContext(ctx, "INSERT INTO own VALUES ($1, '') ON CONFLICT (k) DO UPDATE SET k = $1 RETURNING state", key).Scan(&stored)
	if err != nil {
		return res, err
	}
	state, res := storage.Apply(storage.StateOf(stored), op)
	_, err = tx.ExecContext(ctx, "UPDATE own SET state = $2 WHERE k = $1", key, state.Bytes())
	if err != nil {
		return res, err
	}
	return res, tx.Commit()
}

func ownCounterOnPostgres(t *testing.T, url string) {
	db := postgresAt(url).connect(t)
	execute(t, db, "CREATE TABLE own (k TEXT PRIMARY KEY, state BYTEA)")
	wantExact(t, 600, 500, always(newLimiter(t, limiter.Config{Name: "own", Max: 500, Counter: rowCounter{db}}), "k"))
}

// A trigger holds the commit up, so that the reply to lose is the commit's.
func lostCommit(t *testing.T, server *testserver.Server, url string) {
	db, proxy := postgresAt(url).connect(t), testserver.StartProxy(t, server.Addr, 0)
	l := newLimiter(t, limiter.Config{Name: "lost", StorageTimeout: patient, Storage: postgresAt(strings.Replace(url, server.Addr, proxy.Addr, 1)).storage(t, "lost")})
	wantExact(t, 1, 1, always(l, "k"))
	execute(t, db, `CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER hold AFTER UPDATE ON lost INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()`)
	gate, err := db.Begin()
	testserver.Must(t, err)
	defer func() { _ = gate.Rollback() }()
	_, err = gate.Exec("SELECT pg_advisory_xact_lock(1)")
	testserver.Must(t, err)

	degraded := make(chan int64, 1)
	go func() {
		_, n := burst(t, 1, always(l, "k"))
		degraded <- n
	}()
	awaitLockWait(t, db)
	proxy.LoseReply.Store(true)
	testserver.Must(t, gate.Rollback())
	if <-degraded != 1 {
		t.Fatal("the request was answered, want it to fall back when its reply is lost")
	}
	wantLeft(t, l, "k", 3)
	wantExact(t, 5, 3, always(l, "k"))
}

func awaitLockWait(t *testing.T, db *sql.DB) {
	testserver.Eventually(t, patient, "the limiter to wait for a lock", func() bool {
		return number(t, db, "SELECT count(*) FROM pg_locks WHERE NOT granted") > 0
	})
}

// The driver's DELETE takes its rows in the table's order, which may be the
// reverse of ours. Here it holds the last key, and then wants the rest.
func givesWayToASweep(t *testing.T, url string) {
	db := postgresAt(url).connect(t)
	l := newLimiter(t, limiter.Config{Name: "swept", Storage: postgresAt(url).storage(t, "crossed"), StorageTimeout: patient})
	everyKey := spread([]*limiter.Limiter{l}, 50)
	wantExact(t, 50, 50, everyKey)
	sweep, err := db.Begin()
	testserver.Must(t, err)
	defer func() { _ = sweep.Rollback() }()
	_, err = sweep.Exec("DELETE FROM crossed WHERE k = (SELECT max(k) FROM crossed)")
	testserver.Must(t, err)

	done := make(chan struct{})
	go func() {
		defer close(done)
		wantExact(t, 50, 50, everyKey)
	}()
	awaitLockWait(t, db)
	_, err = sweep.Exec("DELETE FROM crossed")
	if err != nil || sweep.Commit() != nil {
		t.Errorf("the driver's sweep failed with %v, want the limiter to give way to it", err)
	}
	<-done
}
