package engine

import (
	"bytes"

	"github.com/valyala/fasthttp"
)

// A preflight is counted like any request, and given back if cors answers it.

func isPreflight(h *fasthttp.RequestHeader) bool {
	return h.IsOptions() && len(h.Peek(fasthttp.HeaderOrigin)) > 0 && len(h.Peek(fasthttp.HeaderAccessControlRequestMethod)) > 0
}

func answeredByCORS(ctx *fasthttp.RequestCtx) bool {
	h := &ctx.Response.Header
	return h.StatusCode() == fasthttp.StatusNoContent &&
		bytes.Contains(h.Peek(fasthttp.HeaderVary), []byte(fasthttp.HeaderAccessControlRequestMethod))
}
