package limiter

import (
	"sync"

	"github.com/gofiber/fiber/v2"
)

// maxPooledBuffer keeps one huge key from pinning its memory.
const maxPooledBuffer = 16 << 10

// exchange is what the limiters stacked on one request share. The outermost
// writes the headers for all of them as it returns, so that they survive
// proxy.Do and are not stored by a cache on the way.
type exchange struct {
	decisions []*decision // outermost first; those past len are for reuse
	depth     int
	written   bool
	buf       []byte
	numbers   [4]number // limit, remaining, reset, wait
}

type exchangeKey struct{}

var exchanges = sync.Pool{New: func() any { return &exchange{buf: make([]byte, 0, 256)} }}

func exchangeOf(c *fiber.Ctx) *exchange {
	x, _ := c.Context().UserValue(exchangeKey{}).(*exchange)
	return x
}

func enter(c *fiber.Ctx) *exchange {
	x := exchangeOf(c)
	if x == nil {
		x = exchanges.Get().(*exchange)
		c.Context().SetUserValue(exchangeKey{}, x)
	}
	x.depth++
	return x
}

func (x *exchange) leave(c *fiber.Ctx) {
	if x.depth--; x.depth > 0 {
		return
	}
	if !x.written {
		x.writeHeaders(&c.Response().Header)
	}
	c.Context().SetUserValue(exchangeKey{}, nil)
	for _, d := range x.decisions {
		d.limiter = nil
	}
	x.decisions, x.written = x.decisions[:0], false
	if cap(x.buf) <= maxPooledBuffer {
		exchanges.Put(x)
	}
}

// keyOf returns the request's key, which lasts until buf is next used.
func (x *exchange) keyOf(c *fiber.Ctx, by KeyFunc) ([]byte, bool) {
	key, ok := by(c, x.buf[:0])
	if cap(key) > cap(x.buf) { // not key itself, which may be memory of the KeyFunc's
		x.buf = make([]byte, 0, cap(key))
	}
	return key, ok
}

func (x *exchange) add(l *Limiter) *decision {
	n := len(x.decisions)
	if n == cap(x.decisions) || x.decisions[:n+1][n] == nil {
		x.decisions = append(x.decisions, new(decision))
	}
	x.decisions, x.written = x.decisions[:n+1], false
	x.decisions[n].limiter = l
	return x.decisions[n]
}

func (x *exchange) find(l *Limiter) *decision {
	for _, d := range x.decisions {
		if d.limiter == l {
			return d
		}
	}
	return nil
}
