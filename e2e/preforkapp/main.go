// Command preforkapp is a Prefork app whose answers name the child that gave them.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"sync/atomic"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/memory/v2"

	"github.com/limiter/limiter"
)

type lastHash struct {
	atomic.Pointer[limiter.KeyHash]
}

func (h *lastHash) OnDecision(d limiter.Decision) { h.Store(&d.Key) }
func (*lastHash) OnStorage(limiter.StorageEvent)  {}

func main() {
	pid := func(c *fiber.Ctx) error { return c.SendString(fmt.Sprint(os.Getpid())) }
	limit := func(name string) fiber.Handler {
		return limiter.New(limiter.Config{Name: name, Max: 100, Window: "1h", LimitReached: pid})
	}
	wrap := func(h fiber.Handler) fiber.Handler { return func(c *fiber.Ctx) error { return h(c) } }

	app := fiber.New(fiber.Config{Prefork: true, DisableStartupMessage: true})
	app.Get("/pid", pid)
	app.Get("/unnamed1", limit(""), pid)
	app.Get("/unnamed2", limit(""), pid)
	app.Get("/named1", limit("twin"), pid)
	app.Get("/named2", limit("twin"), pid)
	app.Get("/wrapped1", wrap(limit("")), pid)
	app.Get("/wrapped2", wrap(limit("")), pid)
	for i := range 100 {
		app.Use("/many", limit(fmt.Sprint("many", i)))
	}
	app.Get("/many", pid)
	wide, wideErr := limiter.NewLimiter(limiter.Config{Name: "wide", Max: 150, Window: "1h"})
	narrow, narrowErr := limiter.NewLimiter(limiter.Config{Name: "narrow", Max: 100, Window: "1h", Key: limiter.ByParam("user")})
	if err := errors.Join(wideErr, narrowErr); err != nil {
		log.Fatal(err)
	}
	app.Get("/all/:user", limiter.All(wide, narrow), pid)
	hash := new(lastHash)
	app.Get("/hash", limiter.New(limiter.Config{Max: 100, Observer: hash}), func(c *fiber.Ctx) error { return c.SendString(hash.Load().String()) })
	if os.Getenv("DASHBOARD") != "" {
		watch(app, pid)
	}
	if os.Getenv("MEMORY") != "" {
		app.Get("/memory", limiter.New(limiter.Config{Name: "memory", Storage: memory.New()}), pid)
	}
	log.Fatal(app.Listen(os.Getenv("ADDR")))
}
