package dashboard_test

import (
	"log"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
)

func Example() {
	app := fiber.New()
	board, err := dashboard.New(func(c *fiber.Ctx) bool { return c.Locals("role") == "admin" })
	if err != nil {
		log.Fatal(err)
	}
	app.Get("/admin/limits", board.Handler())
	app.Use(limiter.New(limiter.Config{Name: "api", Observer: board}))
}
