package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v2"
	redisv1 "github.com/gofiber/storage/redis"
	fiberredis "github.com/gofiber/storage/redis/v3"
	"github.com/redis/rueidis"
	"github.com/valkey-io/valkey-go"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage/sqldb"
)

// inManual returns the block of docs/storage.md that starts so.
func inManual(t *testing.T, start string) string {
	page, err := os.ReadFile("../docs/storage.md")
	testserver.Must(t, err)
	block := regexp.MustCompile("(?s)```\\w*\n(" + regexp.QuoteMeta(start) + ".*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("want a block in the manual that starts with %q", start)
	}
	return string(block[1])
}

func TestRedisACL(t *testing.T) {
	t.Parallel()
	single := testserver.StartRedis(t)
	nodes, cluster := testserver.StartCluster(t, 3)
	sentinel := startSentinel(t, single, "")
	servers := append(nodes, single)
	var command []any
	for word := range strings.FieldsSeq(inManual(t, "ACL SETUSER")) {
		command = append(command, word)
	}
	for _, server := range servers {
		server.Do(command...)
	}

	goRedis := func(cfg fiberredis.Config) fiber.Storage {
		cfg.Username, cfg.Password = "shop", "secret"
		store := fiberredis.New(cfg)
		t.Cleanup(func() { _ = store.Close() })
		return store
	}
	onRueidis := func(options rueidis.ClientOption) fiber.Storage {
		options.Username, options.Password = "shop", "secret"
		return closedWithTest[rueidis.Client](t)(rueidis.NewClient(options))
	}
	v1 := redisv1.New(redisv1.Config{URL: "redis://shop:secret@" + single.Addr})
	defer v1.Close()
	for name, store := range map[string]fiber.Storage{
		"redis":            goRedis(fiberredis.Config{Addrs: []string{single.Addr}, Database: 2}),
		"redis cluster":    goRedis(fiberredis.Config{Addrs: cluster}),
		"redis sentinel":   goRedis(fiberredis.Config{Addrs: []string{sentinel.Addr}, MasterName: "main"}),
		"redis v1":         v1,
		"rueidis":          onRueidis(rueidis.ClientOption{InitAddress: []string{single.Addr}, SelectDB: 2}),
		"rueidis cluster":  onRueidis(rueidis.ClientOption{InitAddress: cluster}),
		"rueidis sentinel": onRueidis(rueidis.ClientOption{InitAddress: []string{sentinel.Addr}, Sentinel: rueidis.SentinelOption{MasterSet: "main"}}),
		"valkey":           closedWithTest[valkey.Client](t)(valkey.NewClient(valkey.ClientOption{InitAddress: []string{single.Addr}, Username: "shop", Password: "secret"})),
	} {
		t.Run(name, func(t *testing.T) {
			l := newLimiter(t, limiter.Config{Name: name, KeyPrefix: "shop:", Storage: store, StorageTimeout: patient})
			wantExact(t, 160, 100, spread([]*limiter.Limiter{l}, 20))
			_, err := l.ResetKey(t.Context(), limiter.CustomKey("0"))
			testserver.Must(t, err)
			wantLeft(t, l, "0", 5)
		})
	}

	optional := regexp.MustCompile(`^client(\|setinfo|\|maint_notifications)?$`) // the clients go on without these
	for _, server := range servers {
		denials, err := server.Client.ACLLog(t.Context(), 100).Result()
		testserver.Must(t, err)
		for _, denial := range denials {
			if !optional.MatchString(denial.Object) {
				t.Errorf("the manual's ACL denied the %s %q, want it allowed", denial.Reason, denial.Object)
			}
		}
	}
}

// grants makes the table as the manual says, in a database that nobody else may use.
func (d database) grants(t *testing.T) {
	heading, kind := "-- Postgres", "bare postgres"
	admin := postgresAt(strings.Replace(d.address, "/postgres?", "/shop?", 1))
	app := postgresAt(strings.Replace(admin.address, "test@", "shop@", 1))
	if d.dialect == sqldb.MySQL {
		heading, kind = "-- MySQL", "bare mysql"
		admin = mysqlAt(strings.TrimSuffix(d.address, "test") + "shop")
		app = mysqlAt(strings.Replace(admin.address, "root@", "shop@", 1))
		execute(t, d.connect(t), "DROP USER IF EXISTS ''@localhost") // who would be taken for shop
	}
	execute(t, d.connect(t), "CREATE DATABASE shop")
	db := admin.connect(t)
	execute(t, db, "CREATE USER shop")
	for statement := range strings.SplitSeq(strings.TrimSuffix(inManual(t, heading), ";\n"), ";") {
		execute(t, db, statement)
	}

	const expired = "INSERT INTO rate_limits (k, v, e) VALUES ('expired', 'x', 2)"
	execute(t, db, expired)
	process := store{kind, app.address}.start(t)
	wantAdmitted(t, keepAlive, 220, 200, process.url+freshKey())
	testserver.Eventually(t, patient, "the expired row to go", func() bool {
		return number(t, db, "SELECT count(*) FROM rate_limits WHERE k = 'expired'") == 0
	})
	wantSilent(t, process)

	execute(t, db, "REVOKE DELETE ON rate_limits FROM shop")
	execute(t, db, expired)
	testserver.Eventually(t, patient, "the failed sweep to be logged", func() bool {
		fetch(t, keepAlive, process.url+freshKey())
		return strings.Contains(process.Output(), "cannot delete the expired rows")
	})
}

// The statement is the sweep of gofiber's mysql driver.
func indexForMySQLDriver(t *testing.T, d database) {
	db := d.connect(t)
	d.storage(t, "fiber_storage")
	var rows strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&rows, ", ('session%d', 'x', 4000000000)", i)
	}
	execute(t, db, "INSERT INTO fiber_storage (k, v, e) VALUES ('session', 'x', 4000000000)"+rows.String())
	execute(t, db, inManual(t, "CREATE INDEX"))
	keepLocked(t, db, "SELECT v FROM fiber_storage WHERE k = 'session500' FOR UPDATE")
	hurried := mysqlAt(d.address + "?innodb_lock_wait_timeout=1").connect(t)
	if _, err := hurried.Exec("DELETE FROM fiber_storage WHERE e <= unix_timestamp() AND e != 0"); err != nil {
		t.Errorf("got %v, want the driver's sweep to leave live rows alone", err)
	}
}
