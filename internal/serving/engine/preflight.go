package engine

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/serving/request"
)

// isPreflight reports whether cors, which is mounted after this limiter, should
// answer the request.
func (l *Limiter[C]) isPreflight(c C, r *request.Record, m *mount) bool {
	h := &r.Ctx.Request.Header
	return h.IsOptions() && len(h.Peek(fasthttp.HeaderOrigin)) > 0 && len(h.Peek(fasthttp.HeaderAccessControlRequestMethod)) > 0 &&
		m.beforeCORS.Cover(l.fiber.Path(c))
}

// passPreflight lets cors answer for free. Once a preflight has got past cors, as
// its Next can arrange, later ones are counted first and refunded, so that they
// cannot reach a handler over the limit.
func (l *Limiter[C]) passPreflight(c C, v Visit) error {
	err := l.fiber.Next(c)
	if !l.timedOut(c, v.record.Ctx) && !answeredByCORS(v.record.Ctx) {
		v.mount.corsSkips.Store(true)
		v.record.Unsettled = true // it may take a slot
		l.take(c, v.record, v.mount)
	}
	return err
}

func answeredByCORS(ctx *fasthttp.RequestCtx) bool {
	h := &ctx.Response.Header
	return h.StatusCode() == fasthttp.StatusNoContent &&
		bytes.Contains(h.Peek(fasthttp.HeaderVary), []byte(fasthttp.HeaderAccessControlRequestMethod))
}
