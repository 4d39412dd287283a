// Command rushapp limits each path to five requests an hour, on the Redis that
// STORAGE names, and has a login that takes 50 ms of CPU.
package main

import (
	"crypto/sha256"
	"log"
	"os"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/storage/backend"
)

func main() {
	store, err := backend.Open(os.Getenv("STORAGE"))
	if err != nil {
		log.Fatal(err)
	}
	hash := func(rounds int) {
		var sum [sha256.Size]byte
		for range rounds {
			sum = sha256.Sum256(sum[:])
		}
	}
	start := time.Now()
	hash(100_000)
	rounds := int(100_000 * 50 * time.Millisecond / time.Since(start))

	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	byPath := func(c *fiber.Ctx) string { return c.Path() }
	app.Get("/login/:user", limiter.New(limiter.Config{
		Name: "logins", Window: "1h", Max: 40, KeyGenerator: byPath, SkipSuccessfulRequests: true, Storage: store,
	}), func(*fiber.Ctx) error {
		hash(rounds)
		return nil
	})
	app.Use(limiter.New(limiter.Config{Name: "api", Window: "1h", KeyGenerator: byPath, Storage: store}), func(*fiber.Ctx) error { return nil })
	log.Fatal(app.Listen(os.Getenv("ADDR")))
}
