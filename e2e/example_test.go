package e2e

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"os"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/sqlite3/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/storage/cas"
	"github.com/limiter/limiter/storage/sqldb"
)

func Example_driver() {
	app := fiber.New()
	store := sqlite3.New() // or postgres.New, or mysql.New
	app.Use(limiter.New(limiter.Config{Name: "api", Max: 60, Storage: store}))
}

func Example_sqlDB() {
	app, ctx := fiber.New(), context.Background()
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	counter, err := sqldb.New(ctx, db, sqldb.Postgres, "rate_limits")
	if err != nil {
		log.Fatal(err)
	}
	app.Use(limiter.New(limiter.Config{Name: "api", Max: 60, Counter: counter}))
}

type memcached struct{ client *memcache.Client }

// The version is the item itself, which holds memcached's token. nil is "missing".
func (m memcached) Load(_ context.Context, key string) ([]byte, *memcache.Item, error) {
	item, err := m.client.Get(key)
	if errors.Is(err, memcache.ErrCacheMiss) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	return item.Value, item, nil
}

func (m memcached) Swap(_ context.Context, key string, item *memcache.Item, value []byte, ttl time.Duration) (bool, error) {
	write := m.client.CompareAndSwap
	if item == nil {
		item, write = &memcache.Item{Key: key}, m.client.Add
	}
	item.Value, item.Expiration = value, int32(ttl.Seconds())
	if ttl > 30*24*time.Hour {
		item.Expiration = 0 // never: memcached would read a longer time as a date
	}
	err := write(item)
	if errors.Is(err, memcache.ErrCASConflict) || errors.Is(err, memcache.ErrNotStored) || errors.Is(err, memcache.ErrCacheMiss) {
		return false, nil
	}
	return err == nil, err
}

func Example_memcached() {
	app := fiber.New()
	counter := cas.New(memcached{memcache.New("localhost:11211")})
	app.Use(limiter.New(limiter.Config{Name: "api", Max: 60, Counter: counter}))
}

type traced struct{ fiber.Storage }

func (t traced) Unwrap() fiber.Storage { return t.Storage }
