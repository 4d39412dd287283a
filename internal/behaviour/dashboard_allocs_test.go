//go:build !race

package behaviour

import (
	"math"
	"testing"

	"github.com/limiter/limiter"
)

func TestNoAllocationsForTheDashboard(t *testing.T) {
	for limit, status := range map[int]int{math.MaxInt: 200, 1: 429} {
		app, board := appWithDashboard(t)
		app.Use(limiter.New(limiter.Config{Max: math.MaxInt, Observer: board}))
		app.Use(limiter.New(limiter.Config{Max: limit, Observer: limiter.Observers(board, discard{})}), ok)
		ctx, _ := get().parse()
		handler := app.Handler()
		handler(ctx) // so that the first refusal, which sets things up, is in the run that is not counted
		equal(t, testing.AllocsPerRun(300, func() {
			ctx.Response.Reset()
			ctx.ResetUserValues()
			handler(ctx)
		}), 0)
		equal(t, ctx.Response.StatusCode(), status)
	}
}
