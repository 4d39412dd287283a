package ongoing

import (
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/serving/inspect"
)

// upgrade is a user value, which fasthttp closes when the hijack handler returns.
type upgrade struct{ ended func() }

func (u *upgrade) Close() error {
	u.ended()
	return nil
}

func watchUpgrade(ctx *fasthttp.RequestCtx, ended func()) {
	u := &upgrade{ended}
	ctx.SetUserValue(u, u)
	// If fasthttp cannot write the upgrade, it closes the socket and tells nobody.
	if socket := inspect.Socket(ctx.Conn()); socket != nil {
		awaitClose(socket, 10*time.Millisecond, ended)
	}
}

// awaitClose looks less and less often, since an upgrade that fails does so early.
func awaitClose(socket syscall.RawConn, wait time.Duration, closed func()) {
	time.AfterFunc(wait, func() {
		if socket.Control(func(uintptr) {}) != nil {
			closed()
		} else {
			awaitClose(socket, 2*wait, closed)
		}
	})
}
