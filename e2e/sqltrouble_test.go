package e2e

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage/sqldb"
)

// testSQLServer is what a database across a network does to a limiter.
func testSQLServer(t *testing.T, d database) {
	t.Run("RoundTrips", d.fewestRoundTrips)
	t.Run("FullPool", d.fullPool)
	t.Run("OpenAtOnce", d.openAtOnce)
	t.Run("SweepPassesALockedRow", d.sweepPassesALockedRow)
	t.Run("LockedRows", d.lockedRows)
	t.Run("Grants", d.grants)
	t.Run("Failover", d.failover)
}

var loopback = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func (d database) at(address string) database {
	if d.dialect == sqldb.Postgres {
		return postgresAt(address)
	}
	return mysqlAt(address)
}

func (d database) behindProxy(t *testing.T) (database, *testserver.Proxy) {
	proxy := testserver.StartProxy(t, loopback.FindString(d.address), 0)
	return d.at(loopback.ReplaceAllString(d.address, proxy.Addr)), proxy
}

// sharedPool is a limiter on a table of its own, and the app's use of the same pool.
type sharedPool struct {
	*limiter.Limiter
	table string
	db    *sql.DB
}

// pools returns a limiter on each kind of pool. The pools hold size connections.
func (d database) pools(t *testing.T, name string, size int, cfg limiter.Config) []sharedPool {
	db := d.connect(t)
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	cfg.Name, cfg.Counter = name, d.counter(t, db, name)
	pools := []sharedPool{{newLimiter(t, cfg), name, db}}
	if d.dialect == sqldb.Postgres {
		store := postgresAt(fmt.Sprint(d.address, "&pool_max_conns=", size)).storage(t, name+"_pgx")
		cfg.Counter, cfg.Storage = nil, store
		pools = append(pools, sharedPool{newLimiter(t, cfg), name + "_pgx", store.(postgresDriver).db})
	}
	return pools
}

func together(pools []sharedPool, test func(sharedPool)) {
	var wg sync.WaitGroup
	for _, p := range pools {
		wg.Go(func() { test(p) })
	}
	wg.Wait()
}

// hold takes n connections as the app's handlers would.
func (p sharedPool) hold(t *testing.T, n int) (release func()) {
	conns := make([]*sql.Conn, n)
	for i := range conns {
		var err error
		conns[i], err = p.db.Conn(t.Context())
		testserver.Must(t, err)
	}
	return func() {
		for _, c := range conns {
			_ = c.Close()
		}
	}
}

// countsAgain reports whether the store counts the key within the time for a recovery.
func countsAgain(t *testing.T, l *limiter.Limiter, key string) bool {
	for deadline := time.Now().Add(recovery); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, degraded := burst(t, 1, always(l, key)); degraded == 0 {
			return true
		}
	}
	return false
}

func (d database) fewestRoundTrips(t *testing.T) {
	if d.dialect == sqldb.Postgres {
		d.roundTrips(t, 2)
		far, proxy := d.behindProxy(t)
		db := sql.OpenDB(hiddenPgx(far.address))
		defer db.Close()
		wantRoundTrips(t, proxy, newLimiter(t, limiter.Config{Name: "hidden", Max: 1000, Counter: d.counter(t, db, "trips")}), 3)
		return
	}
	mysqlAt(d.address+"?multiStatements=true").roundTrips(t, 2)
	if number(t, d.connect(t), "SELECT version() LIKE '%MariaDB%'") == 1 {
		d.roundTrips(t, 2)
	} else {
		d.roundTrips(t, 5)
	}
}

func (d database) roundTrips(t *testing.T, want int) {
	far, proxy := d.behindProxy(t)
	for _, p := range far.pools(t, "trips", 10, limiter.Config{Max: 1000, StorageTimeout: patient}) {
		wantRoundTrips(t, proxy, p.Limiter, want)
	}
}

// wantRoundTrips goes by the best of some requests, since a sweep makes trips too.
func wantRoundTrips(t *testing.T, proxy *testserver.Proxy, l *limiter.Limiter, want int) {
	t.Helper()
	fewest := math.MaxInt
	for range 20 {
		before := proxy.RoundTrips()
		wantExact(t, 1, 1, always(l, freshKey()))
		fewest = min(fewest, proxy.RoundTrips()-before)
	}
	if fewest != want {
		t.Errorf("a request took %d round trips, want %d", fewest, want)
	}
}

// hiddenPgx is pgx behind a wrapper, such as a tracer's.
type hiddenPgx string

func (hiddenPgx) Driver() driver.Driver { return struct{ driver.Driver }{} }
func (url hiddenPgx) Connect(context.Context) (driver.Conn, error) {
	return stdlib.GetDefaultDriver().Open(string(url))
}

func (d database) fullPool(t *testing.T) {
	for _, p := range d.pools(t, "crowded", 10, limiter.Config{Max: 50}) {
		release := p.hold(t, 9)
		wantExact(t, 1, 1, always(p.Limiter, "first"))
		ctx, leave := context.WithCancel(t.Context())
		var handlers sync.WaitGroup
		for range 100 {
			handlers.Go(func() {
				if c, err := p.db.Conn(ctx); err == nil {
					<-ctx.Done()
					_ = c.Close()
				}
			})
		}
		time.Sleep(50 * time.Millisecond) // in which they queue
		for range 3 {
			wantExact(t, 100, 50, always(p.Limiter, freshKey()))
		}
		leave()
		handlers.Wait()
		release()
		testserver.Must(t, p.db.Close())
		testserver.Eventually(t, patient, "a closed pool to have no connection", func() bool { return p.db.Stats().OpenConnections == 0 })
	}
}

func (d database) manyCountersOnOnePool(t *testing.T) {
	db := d.connect(t)
	db.SetMaxOpenConns(4)
	for i := range 4 {
		take(t, d.counter(t, db, fmt.Sprint("one_of_many", i)), "k", 4)
	}
	testserver.Eventually(t, recovery, "the Counters to keep one connection between them", func() bool { return db.Stats().InUse == 1 })
}

func (d database) openAtOnce(t *testing.T) {
	for round := range 5 {
		var wg sync.WaitGroup
		for range 6 {
			db := d.connect(t)
			wg.Go(func() {
				defer db.Close()
				if _, err := sqldb.New(t.Context(), db, d.dialect, fmt.Sprint("raced", round)); err != nil {
					t.Errorf("got %v, want every instance to open the table", err)
				}
			})
		}
		wg.Wait()
	}
}

// keepLocked runs statements in a transaction, and leaves that open.
func keepLocked(t *testing.T, db *sql.DB, statements ...string) (unlock func()) {
	tx, err := db.Begin()
	testserver.Must(t, err)
	unlock = func() { _ = tx.Rollback() }
	t.Cleanup(unlock)
	for _, statement := range statements {
		_, err = tx.Exec(statement)
		testserver.Must(t, err)
	}
	return unlock
}

// On MySQL the DSN names no database.
func (d database) sweepPassesALockedRow(t *testing.T) {
	db, table := d.connect(t), "public.backlog"
	if d.dialect == sqldb.MySQL {
		d, table = mysqlAt(strings.TrimSuffix(d.address, "test")), "test.backlog"
	}
	counter := d.counter(t, d.connect(t), table)
	var rows strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&rows, ", ('old%d', 'x', 3)", i)
	}
	execute(t, db, "INSERT INTO backlog (k, v, e) VALUES ('locked', 'x', 2)"+rows.String())
	keepLocked(t, db, "SELECT v FROM backlog WHERE k = 'locked' FOR UPDATE")
	take(t, counter, "k", 4)
	testserver.Eventually(t, patient, "all the expired rows to go but the locked one", func() bool {
		return number(t, db, "SELECT count(*) FROM backlog WHERE e < 4") == 1
	})
}

// One row is locked, and another is inserted and never committed, as by an
// instance that hangs.
func (d database) lockedRows(t *testing.T) {
	admin := d.connect(t)
	pools := d.pools(t, "held", 10, limiter.Config{Max: 1000})
	var locks []string
	for _, p := range pools {
		rowOf := func(key string) (row string) {
			execute(t, admin, "DELETE FROM "+p.table)
			wantExact(t, 1, 1, always(p.Limiter, key))
			testserver.Must(t, admin.QueryRow("SELECT k FROM "+p.table+" WHERE e > 1").Scan(&row))
			return row
		}
		inserted, locked := rowOf("0"), rowOf("1")
		locks = append(locks, "SELECT v FROM "+p.table+" WHERE k = '"+locked+"' FOR UPDATE", "INSERT INTO "+p.table+" VALUES ('"+inserted+"', '', 1)")
	}
	unlock := keepLocked(t, admin, locks...)

	together(pools, func(p sharedPool) {
		from := func(first int) func(int) (*limiter.Limiter, string) {
			return func(i int) (*limiter.Limiter, string) { return p.Limiter, fmt.Sprint(first + i) }
		}
		burst(t, 50, from(1)) // the first timeout
		for key := 2; key <= 50; key++ {
			if !countsAgain(t, p.Limiter, fmt.Sprint(key)) {
				t.Errorf("%s: key %d falls back, want it counted, since its row is not locked", p.table, key)
				return
			}
		}
		for round, first := range []int{1, 1, 0, 0, 0} {
			time.Sleep(100 * time.Millisecond) // so that debts are being paid meanwhile
			if _, degraded := burst(t, 50, from(first)); degraded != int64(2-first) {
				t.Errorf("%s, round %d: %d of 50 keys fell back, want the %d whose rows are locked", p.table, round, degraded, 2-first)
			}
		}
	})
	unlock()
	together(pools, func(p sharedPool) {
		if !countsAgain(t, p.Limiter, "0") || !countsAgain(t, p.Limiter, "1") {
			t.Errorf("%s: want the keys to count again once their rows are free", p.table)
		}
	})
}

// The pools are full of idle connections to the old primary, which stays up.
func (d database) failover(t *testing.T) {
	start, readOnly := testserver.StartPostgres, []string{"ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"}
	if d.dialect == sqldb.MySQL {
		start, readOnly = testserver.StartMariaDB, []string{"SET GLOBAL read_only = ON"}
	}
	oldServer, address := start(t)
	old := d.at(address)
	asApp := old
	if d.dialect == sqldb.MySQL { // whose root writes in spite of read_only
		for _, db := range []*sql.DB{old.connect(t), d.connect(t)} {
			execute(t, db, "CREATE USER app@localhost")
			execute(t, db, "GRANT ALL ON test.* TO app@localhost")
		}
		asApp = mysqlAt(strings.Replace(address, "root@", "app@", 1))
	}
	failOver := func(name string, demote func()) {
		d.pools(t, name, 1, limiter.Config{}) // which makes the tables
		named, proxy := asApp.behindProxy(t)
		pools := named.pools(t, name, 16, limiter.Config{Max: 1000})
		for _, p := range pools {
			p.hold(t, 15)()
			wantExact(t, 1, 1, always(p.Limiter, "before"))
		}
		demote()
		proxy.Retarget(loopback.FindString(d.address))
		together(pools, func(p sharedPool) {
			if !countsAgain(t, p.Limiter, "after") {
				t.Errorf("%s: want counting back within %v", p.table, recovery)
			}
		})
		for _, p := range pools {
			if n := number(t, d.connect(t), "SELECT count(*) FROM "+p.table+" WHERE e > 1"); n == 0 {
				t.Errorf("%s: want the count on the new primary", p.table)
			}
		}
	}
	failOver("silent", oldServer.Freeze)
	oldServer.Thaw()
	failOver("demoted", func() {
		admin := old.connect(t)
		for _, statement := range readOnly {
			execute(t, admin, statement)
		}
		testserver.Eventually(t, patient, "the old primary to be read-only", func() bool {
			_, err := asApp.connect(t).Exec("DELETE FROM demoted")
			return err != nil
		})
	})
}

// Each attempt gets as far as its commit, which a reader holds up.
func TestSQLiteReaderCannotHoldARequestForEver(t *testing.T) {
	t.Parallel()
	d := sqliteAt(t.TempDir() + "/limits.db?_busy_timeout=0")
	l := newLimiter(t, limiter.Config{Name: "api", Counter: d.counter(t, d.connect(t), "limits"), StorageTimeout: 200 * time.Millisecond})
	giveUp := time.AfterFunc(patient/4, keepLocked(t, d.connect(t), "SELECT count(*) FROM limits"))
	defer giveUp.Stop()
	if _, degraded := burst(t, 1, always(l, "k")); degraded != 1 {
		t.Error("the request waited for the reader, want it to time out")
	}
}
