// Command preforkapp is a Prefork app whose answers name the child that gave them.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/gofiber/fiber/v3"

	limiter "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/fiberv3/dashboard"
)

func main() {
	pid := func(c fiber.Ctx) error { return c.SendString(fmt.Sprint(os.Getpid())) }
	board, err := dashboard.New(func(fiber.Ctx) bool { return true })
	if err != nil {
		log.Fatal(err)
	}
	l, err := limiter.NewLimiter(limiter.Config{
		Name: "api", Max: 70, Window: "1h", LimitReached: pid, Observer: board,
		StorageTimeout: 100 * time.Millisecond, OnStorageError: limiter.FailClosed,
	})
	if err != nil {
		log.Fatal(err)
	}
	wide, wideErr := limiter.NewLimiter(limiter.Config{Name: "wide", Max: 20, Window: "1h"})
	narrow, narrowErr := limiter.NewLimiter(limiter.Config{Name: "narrow", Max: 15, Window: "1h", Key: limiter.ByParam("user")})
	if err := errors.Join(wideErr, narrowErr); err != nil {
		log.Fatal(err)
	}
	app := fiber.New()
	app.Get("/all/:user", limiter.All(wide, narrow), pid)
	app.Get("/pid", pid)
	app.Get("/limits", board.Handler())
	app.Get("/limited", l.Handler(), pid)
	// This child then spends much of its time with the lock of the client's shard.
	app.Get("/spin", func(c fiber.Ctx) error {
		key := limiter.IPKey(limiter.ClientIP(c))
		go func() {
			for start := time.Now(); time.Since(start) < time.Minute; {
				_, _ = l.PeekKey(context.Background(), key)
			}
		}()
		return pid(c)
	})
	app.Get("/peek", func(c fiber.Ctx) error {
		_, err := l.Peek(c)
		return err
	})
	log.Fatal(app.Listen(os.Getenv("ADDR"), fiber.ListenConfig{
		EnablePrefork: true, PreforkRecoverThreshold: 100, DisableStartupMessage: true,
	}))
}
