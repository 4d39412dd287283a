package main

import (
	_ "embed"

	"github.com/gofiber/fiber/v2"
)

//go:embed home.html
var homePage string

func home(c *fiber.Ctx) error { return c.Type("html", "utf-8").SendString(homePage) }
