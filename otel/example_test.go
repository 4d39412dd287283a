package otel_test

import (
	"log"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	limiterotel "github.com/limiter/limiter/otel"
)

func Example() {
	app := fiber.New()
	telemetry, err := limiterotel.New(nil) // the global MeterProvider
	if err != nil {
		log.Fatal(err)
	}
	app.Use(limiter.New(limiter.Config{Name: "api", Observer: telemetry}))
}
