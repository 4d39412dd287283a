// Package ongoing tells when an answer that outlasts its handler ends: a streamed
// body, or an upgraded connection.
package ongoing

import (
	"context"
	"sync"

	"github.com/valyala/fasthttp"
)

// Is reports whether the answer goes on now that its handler has returned.
func Is(ctx *fasthttp.RequestCtx) bool {
	return isUpgrade(ctx) || ctx.Response.IsBodyStream()
}

// AtEnd calls ended once, on any goroutine, when an answer that [Is] ongoing ends.
// handler is the context that the handler was given.
func AtEnd(handler context.Context, ctx *fasthttp.RequestCtx, ended func()) {
	if isUpgrade(ctx) {
		watchUpgrade(ctx, sync.OnceFunc(ended))
	} else {
		watchStream(handler, &ctx.Response, sync.OnceFunc(ended))
	}
}

// isUpgrade is false without a fasthttp server, because nothing else runs a hijack handler.
func isUpgrade(ctx *fasthttp.RequestCtx) bool { return ctx.Hijacked() && ctx.ConnRequestNum() > 0 }
