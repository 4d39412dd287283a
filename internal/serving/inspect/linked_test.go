package inspect

import (
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/idempotency"
)

func TestLinkedFindsOnlyWhatTheProgramHas(t *testing.T) {
	app := fiber.New()
	app.Use(idempotency.New())
	app.Handler()
	if got, want := Linked(), Idempotency|Serving; got != want {
		t.Errorf("got the kinds %b, want %b", got, want)
	}
}
