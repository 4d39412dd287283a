package dashboard_test

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/storage/backend"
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

func ExampleConfig_storage() {
	store, err := backend.Open(os.Getenv("REDIS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	board, err := dashboard.New(isStaff, dashboard.Config{Storage: store})
	if err != nil {
		log.Fatal(err)
	}
	app := fiber.New()
	app.Get("/admin/limits", board.Handler())
	app.Use(limiter.New(limiter.Config{Name: "api", Storage: store, Observer: board}))
}

func isStaff(c *fiber.Ctx) bool { return c.Locals("role") == "support" || c.Locals("role") == "admin" }

func ExampleConfig_lookup() {
	type account struct {
		ID   int
		Plan string
	}
	usersByEmail := map[string]account{"ada@example.com": {42, "pro"}}
	plans := map[string][]limiter.Limit{"pro": {{Max: 10_000, Period: limiter.Month}}}

	lookup := func(c *fiber.Ctx, text string) ([]dashboard.Match, error) {
		user, found := usersByEmail[strings.ToLower(text)]
		if !found {
			return nil, nil
		}
		return []dashboard.Match{{Limiter: "api", Key: limiter.UserKey(user.ID), Limits: plans[user.Plan]}}, nil
	}
	board, err := dashboard.New(isStaff, dashboard.Config{Lookup: lookup})
	if err != nil {
		log.Fatal(err)
	}
	fiber.New().Get("/admin/limits", board.Handler())
}

func ExampleConfig_manage() {
	app := fiber.New()
	board, err := dashboard.New(isStaff, dashboard.Config{
		Manage:   func(c *fiber.Ctx) bool { return c.Locals("role") == "admin" },
		Operator: func(c *fiber.Ctx) string { return fmt.Sprint(c.Locals("email")) },
	})
	if err != nil {
		log.Fatal(err)
	}
	app.All("/admin/limits", board.Handler())
}

// The page and the logs show a key only by its hash.
func Example_hash() {
	api, err := limiter.NewLimiter(limiter.Config{Name: "api", Key: limiter.ByUser("id")})
	if err != nil {
		log.Fatal(err)
	}
	hash, err := api.HashOf(limiter.UserKey(42))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("search the logs for", hash)
}
