// Command hello is a Fiber v3 app with a limit of five requests a minute, and a dashboard.
package main

import (
	"cmp"
	"log"
	"os"

	"github.com/gofiber/fiber/v3"

	limiter "github.com/limiter/limiter/fiberv3"
	"github.com/limiter/limiter/fiberv3/dashboard"
)

func main() {
	onThisMachine := func(c fiber.Ctx) bool { return limiter.ClientIP(c).IsLoopback() }
	board, err := dashboard.New(onThisMachine, dashboard.Config{Manage: onThisMachine})
	if err != nil {
		log.Fatal(err)
	}
	app := fiber.New()
	app.Use("/limits", board.Handler())
	app.Get("/", limiter.New(limiter.Config{Name: "hello", Max: 5, Window: "1m", Observer: board}), func(c fiber.Ctx) error {
		return c.SendString("Hello. The sixth request in a minute gets a 429, which you can see at /limits.\n")
	})
	log.Fatal(app.Listen(cmp.Or(os.Getenv("ADDR"), "127.0.0.1:3000")))
}
