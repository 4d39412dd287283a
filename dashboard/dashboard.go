// Package dashboard is a live page of what a Fiber v2 app's limiters do. From it
// an operator can look up a customer, block them, lift a block or grant them more.
package dashboard

import (
	"log/slog"
	"strings"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/board"
	"github.com/limiter/limiter/internal/watch"
)

// Config adds to what the page can do. Every field is optional.
type Config struct {
	// Storage lets the instances share what the page shows, and keeps the list of blocks.
	// It then holds clients' addresses and paths, and operators' names and reasons.
	// Without it the page shows one instance, or under Prefork one machine.
	Storage fiber.Storage
	// Manage says who may block, lift, clear and grant, among those who may see the page.
	// Without it nobody may. The handler must be mounted with app.All or app.Use.
	Manage func(*fiber.Ctx) bool
	// Operator names who is asking, for the list of blocks and the log.
	Operator func(*fiber.Ctx) string
	// Lookup says which keys and plans a typed text stands for. A limiter that no
	// Match names reads the text as what it counts by. The operator sees the error.
	Lookup func(c *fiber.Ctx, text string) ([]Match, error)
	// Logger gets a line for each change, and when sharing fails. Default: slog's.
	Logger *slog.Logger
}

// Match says what a typed text is to one limiter.
type Match struct {
	// Limiter is the limiter's name, as the page shows it.
	Limiter string
	// Key is the customer's key. With the zero Key, the text is read as usual.
	Key limiter.Key
	// Limits are what LimitFunc or LimitsFunc returns for the customer now. Without
	// them, the page goes by the limits in the key's record.
	Limits []limiter.Limit
}

type hook = watch.Hook

// Dashboard is a limiter.Observer with a page. Its memory does not grow with traffic.
type Dashboard struct {
	hook
	server board.Server[*fiber.Ctx]
}

// New returns a Dashboard that answers only requests for which authorize
// returns true. The page shows clients' addresses, so authorize is required.
func New(authorize func(*fiber.Ctx) bool, config ...Config) (*Dashboard, error) {
	var cfg Config
	if len(config) > 0 {
		cfg = config[0]
	}
	if err := board.Check(authorize != nil, len(config), cfg.Storage); err != nil {
		return nil, err
	}
	d := &Dashboard{server: board.Server[*fiber.Ctx]{
		Board: board.New(cfg.Storage, cfg.Logger, fiber.IsChild()), Authorize: authorize, Manage: cfg.Manage,
		Operator: cfg.Operator, Lookup: board.LookupOf(cfg.Lookup), ClientIP: limiter.ClientIP,
	}}
	d.hook = watch.NewHook(d, d.server.Board)
	return d, nil
}

// OnDecision implements [limiter.Observer]. A limiter that has the dashboard as its
// Observer, or in Observers, does not need it. If an Observer of your own calls it,
// the limiter is listed from its first request, and cannot be looked up.
func (d *Dashboard) OnDecision(e limiter.Decision) { d.server.Board.OnDecision(e) }

// OnStorage implements [limiter.Observer].
func (d *Dashboard) OnStorage(e limiter.StorageEvent) { d.server.Board.OnStorage(e) }

// Handler serves the page, with app.Get, app.All or app.Use on any path. The page
// gets its figures from the same path, so it needs no other route and works behind
// a proxy that rewrites the prefix.
func (d *Dashboard) Handler() fiber.Handler {
	return func(c *fiber.Ctx) error {
		if len(c.Route().Params) == 0 && !under(c.Route().Path, c.Path()) {
			return c.Next()
		}
		if status := d.server.Serve(c, c.Context()); status != fiber.StatusOK {
			return fiber.NewError(status)
		}
		return nil
	}
}

// under reports whether path is mount or below it. app.Use("/limits") also catches "/limits-of-liability".
func under(mount, path string) bool {
	mount = strings.TrimRight(mount, "/")
	return len(path) <= len(mount) || path[len(mount)] == '/'
}
