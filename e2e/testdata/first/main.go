// Command first stores counts as the first release did. It is built against that commit.
package main

import (
	"context"
	"log"
	"os"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/redis/v3"
	"github.com/gofiber/storage/sqlite3/v2"

	"github.com/limiter/limiter"
)

func main() {
	stores := []fiber.Storage{redis.New(redis.Config{URL: "redis://" + os.Args[1]}), sqlite3.New(sqlite3.Config{Database: os.Args[2]})}
	for _, store := range stores {
		for name, algorithm := range map[string]limiter.LimiterHandler{"first fixed": limiter.FixedWindow{}, "first sliding": limiter.SlidingWindow{}} {
			l, err := limiter.NewLimiter(limiter.Config{Name: name, Max: 5, Window: "1h", LimiterMiddleware: algorithm, Storage: store, StorageTimeout: 20e9})
			if err != nil {
				log.Fatal(err)
			}
			for range 3 {
				if res, err := l.TakeKey(context.Background(), limiter.CustomKey("k")); err != nil || res.Degraded {
					log.Fatal(res, err)
				}
			}
		}
	}
}
