// Command second stores counts, blocks and lockouts as the second release did. It is
// built against that commit.
package main

import (
	"context"
	"database/sql"
	"log"
	"os"
	"time"

	"github.com/gofiber/storage/redis/v3"
	"github.com/gofiber/storage/sqlite3/v2"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/e2e/testdata/plans"
	"github.com/limiter/limiter/storage/sqldb"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	for _, store := range []limiter.Config{
		{Storage: redis.New(redis.Config{URL: "redis://" + os.Args[1]})},
		{Storage: sqlite3.New(sqlite3.Config{Database: os.Args[2]})},
		{Counter: must(sqldb.New(ctx, must(sql.Open("pgx", os.Args[3])), sqldb.Postgres, "rate_limits"))},
	} {
		for name, cfg := range plans.All {
			cfg.Name, cfg.Storage, cfg.Counter = name, store.Storage, store.Counter
			cfg.OnStorageError, cfg.StorageTimeout = limiter.FailClosed, 20*time.Second
			l := must(limiter.NewLimiter(cfg))
			for key, takes := range map[string]int{"k": 3, "reset": 3, "blocked": 3, "unblocked": 3, "spent": 6} {
				for range takes {
					must(l.Reserve(ctx, limiter.CustomKey(key), 1))
				}
			}
			for _, key := range []string{"reset", "blocked", "unblocked"} {
				must(0, l.Block(ctx, limiter.CustomKey(key), 10*time.Minute))
			}
		}
	}
}
