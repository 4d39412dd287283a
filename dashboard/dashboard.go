// Package dashboard is a live page of what a Fiber v2 app's limiters do.
package dashboard

import (
	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/internal/board"
)

// Dashboard is a limiter.Observer with a page. Its memory does not grow with traffic.
type Dashboard struct {
	*board.Board
	authorize func(*fiber.Ctx) bool
}

// New returns a Dashboard that answers only requests for which authorize
// returns true. The page shows clients' addresses, so authorize is required.
func New(authorize func(*fiber.Ctx) bool) (*Dashboard, error) {
	if authorize == nil {
		return nil, board.ErrNoAuthorization
	}
	return &Dashboard{board.New(), authorize}, nil
}

// Handler serves the page, with app.Get or app.Use on any path. The page gets
// its figures from the same path, so it needs no other route and works behind a
// proxy that rewrites the prefix.
func (d *Dashboard) Handler() fiber.Handler {
	return func(c *fiber.Ctx) error {
		if len(c.Route().Params) == 0 && !board.Under(c.Route().Path, c.Path()) {
			return c.Next()
		}
		if status := board.Serve(d.Board, c.Context(), d.authorize(c)); status != fiber.StatusOK {
			return fiber.NewError(status)
		}
		return nil
	}
}
