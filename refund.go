package limiter

import (
	"context"
	"errors"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/storage"
)

// nextThenRefund runs the handler, and gives the hit back if its outcome is
// one to skip. Counting first is what holds concurrent requests to the limit.
func (l *Limiter) nextThenRefund(c *fiber.Ctx, x *exchange, d *decision) error {
	failed := true // stays so if the handler panics
	defer func() {
		if failed && l.cfg.SkipFailedRequests || !failed && l.cfg.SkipSuccessfulRequests {
			l.counter.refund(d)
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

// refund gives d's cost back to the counter and window that were charged. If
// that fails the hit stays counted: a second try could refund it twice.
func (c *counter) refund(d *decision) {
	if d.op.Kind != storage.Take || d.op.Cost == 0 || !d.judged() {
		return
	}
	d.op.Kind, d.op.Charged, d.op.Now = storage.Refund, d.res.State.End, c.now()
	if d.err != nil {
		c.countLocally(d)
	} else {
		c.count(context.Background(), d)
		d.err = nil
	}
	d.res.Allowed = true // the request was, whatever the next one will be
}
