package e2e

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testcounter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/storagetest"
)

// TestMain lets this program be an instance of an app, which spares the tests a build.
func TestMain(m *testing.M) {
	kind := os.Getenv("E2E_STORE_KIND")
	if kind == "" {
		m.Run()
		return
	}
	cfg, _, err := openStore(kind, os.Getenv("E2E_STORE_ADDRESS"))
	if err != nil {
		log.Fatal(err)
	}
	cfg.Name, cfg.Max, cfg.Window = "processes "+kind, 200, "1h"
	cfg.KeyGenerator = func(c *fiber.Ctx) string { return c.Path() }
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Use(limiter.New(cfg), ok)
	log.Fatal(app.Listen(os.Getenv("ADDR")))
}

// store is a kind of client, and where its server is.
type store struct{ kind, address string }

func (s store) open(t *testing.T) limiter.Config {
	t.Helper()
	cfg, closeIt, err := openStore(s.kind, s.address)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = closeIt() })
	return cfg
}

func counterOf(cfg limiter.Config) storage.Counter {
	if cfg.Counter != nil {
		return testcounter.Around(cfg.Counter)
	}
	return testcounter.On(cfg.Storage)
}

// outages are the ways in which a server goes away, each with its end.
type outages map[string]struct{ begin, end func() }

func outagesOf(s *testserver.Server) outages {
	return outages{"Killed": {s.Kill, s.Restart}, "Frozen": {s.Freeze, s.Thaw}}
}

// testExact is what every exact store must pass.
func testExact(t *testing.T, stores ...store) {
	for _, s := range stores {
		t.Run(s.kind, func(t *testing.T) {
			t.Run("Conformance", func(t *testing.T) { storagetest.Run(t, counterOf(s.open(t)), counterOf(s.open(t))) })
			t.Run("ThreeProcesses", s.threeProcesses)
			t.Run("Prepay", s.prepays)
			t.Run("PaidAPI", func(t *testing.T) { testPaidAPI(t, func() limiter.Config { return s.open(t) }) })
		})
	}
}

func (s store) start(t *testing.T) process {
	self, err := os.Executable()
	testserver.Must(t, err)
	return startApp(t, self, "E2E_STORE_KIND="+s.kind, "E2E_STORE_ADDRESS="+s.address)
}

func (s store) threeProcesses(t *testing.T) {
	apps := []process{s.start(t), s.start(t), s.start(t)}
	var urls []string
	for _, path := range []string{freshKey(), freshKey()} {
		for _, app := range apps {
			urls = append(urls, app.url+path)
		}
	}
	wantAdmitted(t, keepAlive, 600, 400, urls...)
	wantSilent(t, apps...)
}

func wantSilent(t *testing.T, apps ...process) {
	t.Helper()
	for _, app := range apps {
		if out := app.Output(); strings.Contains(out, "limiter:") || strings.Contains(out, "DATA RACE") {
			t.Errorf("want no log line, got %s", out)
		}
	}
}

// testOutages has all the stores, which share a server, go through each outage together.
func testOutages(t *testing.T, all outages, stores ...store) {
	for name, outage := range all {
		open := func(s store, events limiter.Observer) *limiter.Limiter {
			cfg := s.open(t)
			cfg.Name, cfg.Observer = name+s.kind, events
			return newLimiter(t, cfg)
		}
		limiters, events := make([]*limiter.Limiter, len(stores)), make([]health, len(stores))
		for i, s := range stores {
			limiters[i] = open(s, &events[i])
			wantExact(t, 1, 1, always(limiters[i], "warm"))
		}

		outage.begin()
		start := time.Now()
		for round := range 8 {
			admitted, degraded := burst(t, len(stores), func(i int) (*limiter.Limiter, string) { return limiters[i], "k" })
			if (admitted == degraded) != (round < 5) || admitted != 0 && round >= 5 || degraded != int64(len(stores)) {
				t.Errorf("%s, round %d: %d admitted, and %d fell back; want all to fall back, and to be admitted in the first five rounds only", name, round, admitted, degraded)
			}
		}
		if waited := time.Since(start); waited > longestWait {
			t.Errorf("%s: eight requests waited %v, want at most %v", name, waited, longestWait)
		}
		for i := range stores {
			testserver.Eventually(t, patient, "the outage to be noticed", func() bool { return events[i].lost.Load() == 1 })
		}
		outage.end()

		for i, s := range stores {
			wantLeft(t, open(s, nil), "k", afterOutage(name, 0)...) // another instance sees the five
			testserver.Eventually(t, recovery, "the return to be noticed", func() bool { return events[i].back.Load() == 1 })
			res, err := limiters[i].PeekKey(t.Context(), limiter.CustomKey("k"), limiter.Limit{Max: 10, Window: time.Hour})
			if err != nil || !slices.Contains(afterOutage(name, 5), res.Remaining) {
				t.Errorf("%s, %s: of a limit of 10, %+v, %v; want 5 left", name, s.kind, res, err)
			}
			wantExact(t, 20, 5, always(limiters[i], "after"))
		}
	}
}

// Each server is started once, and its tests take turns on it.
func TestStores(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"Postgres": testPostgres, "MariaDB": testMariaDB, "SQLite": testSQLiteFile, "Redis": testRedisClients, "Memcached": testMemcached,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func testPostgres(t *testing.T) {
	server, url := testserver.StartPostgres(t)
	driver, bare := store{"postgres", url}, store{"bare postgres", url}
	testExact(t, driver, bare)
	t.Run("PgBouncer", func(t *testing.T) {
		url := testserver.StartPgBouncer(t, server)
		t.Run("RoundTrips", func(t *testing.T) { postgresAt(url).roundTrips(t, 2) })
		for _, s := range []store{{"postgres", url}, {"bare postgres", url}} {
			t.Run(s.kind, s.threeProcesses)
		}
	})
	testSQL(t, postgresAt(url))
	testSQLServer(t, postgresAt(url))
	t.Run("OwnCounter", func(t *testing.T) { ownCounterOnPostgres(t, url) })
	t.Run("LostCommit", func(t *testing.T) { lostCommit(t, server, url) })
	t.Run("GivesWayToASweep", func(t *testing.T) { givesWayToASweep(t, url) })
	if strings.Contains(server.Output(), "deadlock detected") {
		t.Errorf("want no deadlock, but Postgres logged:\n%s", server.Output())
	}
	t.Run("Outages", func(t *testing.T) { testOutages(t, outagesOf(server), driver, bare) })
}

func testMariaDB(t *testing.T) {
	server, dsn := testserver.StartMariaDB(t)
	driver, bare := store{"mysql", dsn}, store{"bare mysql", dsn}
	testExact(t, driver, bare)
	testSQL(t, mysqlAt(dsn))
	testSQLServer(t, mysqlAt(dsn))
	t.Run("IndexForTheDriver", func(t *testing.T) { indexForMySQLDriver(t, mysqlAt(dsn)) })
	if deadlocks := number(t, mysqlAt(dsn).connect(t), "SELECT count FROM information_schema.innodb_metrics WHERE name = 'lock_deadlocks'"); deadlocks != 0 {
		t.Errorf("the server had %d deadlocks, want none", deadlocks)
	}
	t.Run("Outages", func(t *testing.T) { testOutages(t, outagesOf(server), driver, bare) })
}

func testSQLiteFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "limits.db")
	driver, bare := store{"sqlite3", file}, store{"bare sqlite3", file}
	testExact(t, driver, bare)
	testSQL(t, sqliteAt(file))
	t.Run("FullPool", sqliteAt(file).fullPool)
	t.Run("ManyCountersOnOnePool", sqliteAt(file).manyCountersOnOnePool)
	t.Run("OpenAtOnce", sqliteAt(file+"?_busy_timeout=0").openAtOnce)
	t.Run("ManyConnections", func(t *testing.T) {
		apps := []process{driver.start(t), driver.start(t)}
		for n := 1; n <= len(apps); n++ {
			if admitted := overConnections(t, 200, freshKey(), apps[:n]); admitted != 200 {
				t.Errorf("%d processes admitted %d, want 200", n, admitted)
			}
		}
		wantSilent(t, apps...)
	})
	t.Run("Outages", func(t *testing.T) {
		other := sqliteAt(file).connect(t)
		other.SetMaxOpenConns(1)
		locked := outages{"Locked": {func() { execute(t, other, "BEGIN IMMEDIATE") }, func() { execute(t, other, "ROLLBACK") }}}
		testOutages(t, locked, driver, bare)
	})
}

// overConnections sends five requests from each of n callers at once.
func overConnections(t *testing.T, n int, path string, apps []process) (admitted int) {
	statuses := make(chan int, 5*n)
	for i := range n {
		go func() {
			for range 5 {
				statuses <- fetch(t, keepAlive, apps[i%len(apps)].url+path).status
			}
		}()
	}
	for range 5 * n {
		if <-statuses == fiber.StatusOK {
			admitted++
		}
	}
	return admitted
}

func testRedisClients(t *testing.T) {
	server := testserver.StartRedis(t)
	stores := []store{{"rueidis", server.Addr}, {"valkey", server.Addr}, {"redis v1", server.Addr}}
	testExact(t, stores...)
	t.Run("Cluster", func(t *testing.T) {
		_, addrs := testserver.StartCluster(t, 3)
		testExact(t, store{"rueidis", strings.Join(addrs, ",")})
	})
	t.Run("Outages", func(t *testing.T) {
		testOutages(t, outages{
			"Killed": {func() { server.Kill() }, server.Restart},
			"Frozen": {func() { signal(t, server, syscall.SIGSTOP) }, func() { signal(t, server, syscall.SIGCONT) }},
		}, stores...)
	})
}

func testMemcached(t *testing.T) {
	server := testserver.StartMemcached(t)
	s := store{"memcached", server.Addr}
	testExact(t, s)
	t.Run("Outages", func(t *testing.T) { testOutages(t, outagesOf(server), s) })
}

// spread has each instance take each of many keys, in an order of its own.
func spread(instances []*limiter.Limiter, keys int) func(int) (*limiter.Limiter, string) {
	return func(i int) (*limiter.Limiter, string) {
		instance := i % len(instances)
		return instances[instance], fmt.Sprint((i/len(instances) + 37*instance) % keys)
	}
}
