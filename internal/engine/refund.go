package limiter

import (
	"errors"

	"github.com/gofiber/fiber/v2"
)

// nextThenRefund runs the handler, and gives the hit back if its outcome is
// one to skip. Counting first is what holds concurrent requests to the limit.
func (l *Limiter) nextThenRefund(c *fiber.Ctx, x *exchange, d *decision) error {
	failed := true // stays so if the handler panics
	defer func() {
		if failed && l.cfg.SkipFailedRequests || !failed && l.cfg.SkipSuccessfulRequests {
			l.counter.Refund(&d.Decision)
			x.written = false
		}
	}()
	err := c.Next()
	failed = l.cfg.Failed(c, err)
	return err
}

// failedByStatus goes by the status that Fiber's error handler will set.
func failedByStatus(c *fiber.Ctx, err error) bool {
	if err == nil {
		return c.Response().StatusCode() >= fiber.StatusBadRequest
	}
	var known *fiber.Error
	return !errors.As(err, &known) || known.Code >= fiber.StatusBadRequest
}
