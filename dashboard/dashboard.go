// Package dashboard is a live page of what a Fiber v2 app's limiters do. From it
// an operator can look up a customer, and block or unblock them.
package dashboard

import (
	"log/slog"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/board"
)

// Config adds to what the page can do. Every field is optional.
type Config struct {
	// Manage says who may block and unblock, among those who may see the page.
	// Without it nobody may. The handler must be mounted with app.All or app.Use.
	Manage func(*fiber.Ctx) bool
	// Operator names who is asking, for the log of blocks and unblocks.
	Operator func(*fiber.Ctx) string
	// Lookup says which keys and plans a typed text stands for. A limiter that no
	// Match names reads the text as what it counts by. The operator sees the error.
	Lookup func(c *fiber.Ctx, text string) ([]Match, error)
	// Logger gets a line for each block and unblock. Default: slog's.
	Logger *slog.Logger
}

// Match says what a typed text is to the limiter named Limiter: its Key, and the
// Limits that LimitFunc or LimitsFunc returns for it. Either can be left out.
type Match = board.Match

// Dashboard is a limiter.Observer with a page. Its memory does not grow with traffic.
type Dashboard struct {
	*board.Board
	server board.Server[*fiber.Ctx]
}

// New returns a Dashboard that answers only requests for which authorize
// returns true. The page shows clients' addresses, so authorize is required.
func New(authorize func(*fiber.Ctx) bool, config ...Config) (*Dashboard, error) {
	if err := board.Check(authorize != nil, len(config)); err != nil {
		return nil, err
	}
	d := new(Dashboard)
	d.Board = board.New(d, fiber.IsChild())
	d.server = board.Server[*fiber.Ctx]{Board: d.Board, Authorize: authorize, ClientIP: limiter.ClientIP}
	if len(config) == 1 {
		d.server.Config = board.Config[*fiber.Ctx](config[0])
	}
	return d, nil
}

// Handler serves the page, with app.Get, app.All or app.Use on any path. The page
// gets its figures from the same path, so it needs no other route and works behind
// a proxy that rewrites the prefix.
func (d *Dashboard) Handler() fiber.Handler {
	return func(c *fiber.Ctx) error {
		if len(c.Route().Params) == 0 && !board.Under(c.Route().Path, c.Path()) {
			return c.Next()
		}
		if status := d.server.Serve(c, c.Context()); status != fiber.StatusOK {
			return fiber.NewError(status)
		}
		return nil
	}
}
