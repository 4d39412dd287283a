package main

import (
	"log"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
)

// watch adds a dashboard, and two stacked limiters for it to show.
func watch(app *fiber.App, handler fiber.Handler) {
	anyone := func(*fiber.Ctx) bool { return true }
	board, err := dashboard.New(anyone, dashboard.Config{Manage: anyone})
	if err != nil {
		log.Fatal(err)
	}
	app.All("/limits", board.Handler())
	app.Get("/watched",
		limiter.New(limiter.Config{Name: "outer", Max: 1000, Window: "1h", Observer: board}),
		limiter.New(limiter.Config{Max: 100, Window: "1h", Observer: board}), handler)
}
