package e2e

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	_ "github.com/go-sql-driver/mysql"
	"github.com/gofiber/fiber/v2"
	redisv1 "github.com/gofiber/storage/redis"
	"github.com/gofiber/storage/sqlite3/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/rueidis"
	"github.com/valkey-io/valkey-go"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/storage/cas"
	"github.com/limiter/limiter/storage/sqldb"
)

// The types here stand in for gofiber's postgres, mysql, rueidis and valkey
// drivers. Each has the real client behind Conn, and the SQL ones have the real
// driver's table and its private SELECT.

// sqlDriver is Get and Set as the SQL drivers have them.
type sqlDriver struct {
	fiber.Storage
	db                   *sql.DB
	sqlSelect, sqlInsert string
}

func (s *sqlDriver) Get(key string) (value []byte, err error) {
	var expires int64
	err = s.db.QueryRow(s.sqlSelect, key).Scan(&value, &expires)
	if errors.Is(err, sql.ErrNoRows) || expires != 0 && expires <= time.Now().Unix() {
		return nil, nil
	}
	return value, err
}

func (s *sqlDriver) Set(key string, value []byte, ttl time.Duration) error {
	_, err := s.db.Exec(s.sqlInsert, key, value, time.Now().Add(ttl).Unix())
	return err
}

type mysqlDriver struct{ *sqlDriver }

func (s mysqlDriver) Conn() *sql.DB { return s.db }
func (s mysqlDriver) Close() error  { return s.db.Close() }

func openMySQL(dsn, table string) (mysqlDriver, error) {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return mysqlDriver{}, err
	}
	_, err = db.Exec("CREATE TABLE IF NOT EXISTS " + table + " (k VARCHAR(64) NOT NULL DEFAULT '', v BLOB NOT NULL, e BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (k)) ENGINE=InnoDB DEFAULT CHARSET=utf8")
	return mysqlDriver{&sqlDriver{
		db:        db,
		sqlSelect: "SELECT v, e FROM " + table + " WHERE k=?;",
		sqlInsert: "REPLACE INTO " + table + " (k, v, e) VALUES (?,?,?)",
	}}, err
}

type postgresDriver struct {
	*sqlDriver
	pool *pgxpool.Pool
}

func (s postgresDriver) Conn() *pgxpool.Pool { return s.pool }

func (s postgresDriver) Close() error {
	defer s.pool.Close()
	return s.db.Close()
}

func openPostgres(url, table string) (postgresDriver, error) {
	pool, err := pgxpool.New(context.Background(), url)
	if err != nil {
		return postgresDriver{}, err
	}
	_, err = pool.Exec(context.Background(), "CREATE TABLE IF NOT EXISTS "+table+" (k TEXT PRIMARY KEY NOT NULL DEFAULT '', v BYTEA NOT NULL, e BIGINT NOT NULL DEFAULT 0)")
	return postgresDriver{&sqlDriver{
		db:        stdlib.OpenDBFromPool(pool),
		sqlSelect: "SELECT v, e FROM " + table + " WHERE k=$1;",
		sqlInsert: "INSERT INTO " + table + " (k, v, e) VALUES ($1, $2, $3) ON CONFLICT (k) DO UPDATE SET v = $2, e = $3",
	}, pool}, err
}

// clientDriver has no Get or Set, which the limiter must not need.
type clientDriver[Client interface{ Close() }] struct {
	fiber.Storage
	client Client
}

func (s clientDriver[Client]) Conn() Client { return s.client }

func (s clientDriver[Client]) Close() error {
	s.client.Close()
	return nil
}

func openRueidis(options rueidis.ClientOption) (fiber.Storage, error) {
	client, err := rueidis.NewClient(options)
	return clientDriver[rueidis.Client]{client: client}, err
}

// openStore returns a Config that counts in a store of the given kind.
func openStore(kind, address string) (cfg limiter.Config, closeIt func() error, err error) {
	switch kind {
	case "postgres":
		cfg.Storage, err = openPostgres(address, `"public"."fiber_storage"`)
	case "mysql":
		cfg.Storage, err = openMySQL(address, "fiber_storage")
	case "sqlite3":
		cfg.Storage = sqlite3.New(sqlite3.Config{Database: address})
	case "redis v1":
		cfg.Storage = redisv1.New(redisv1.Config{URL: "redis://" + address})
	case "rueidis":
		cfg.Storage, err = openRueidis(rueidis.ClientOption{InitAddress: strings.Split(address, ",")})
	case "valkey":
		var client valkey.Client
		client, err = valkey.NewClient(valkey.ClientOption{InitAddress: []string{address}})
		cfg.Storage = clientDriver[valkey.Client]{client: client}
	case "memcached":
		client := memcache.New(address)
		return limiter.Config{Counter: cas.New(memcached{client})}, client.Close, nil
	case "bare postgres":
		return openBare("pgx", address, sqldb.Postgres)
	case "bare mysql":
		return openBare("mysql", address, sqldb.MySQL)
	case "bare sqlite3":
		return openBare("sqlite3", address, sqldb.SQLite)
	default:
		return cfg, nil, fmt.Errorf("no store is called %q", kind)
	}
	return cfg, cfg.Storage.Close, err
}

func openBare(driver, address string, dialect sqldb.Dialect) (cfg limiter.Config, closeIt func() error, err error) {
	db, err := sql.Open(driver, address)
	if err != nil {
		return cfg, nil, err
	}
	cfg.Counter, err = sqldb.New(context.Background(), db, dialect, "rate_limits")
	return cfg, db.Close, err
}
