package ongoing

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/limiter/limiter/internal/serving/inspect"
)

// upgrade is a user value, which fasthttp closes when the hijack handler returns.
// If fasthttp cannot write the upgrade, it closes only the socket.
type upgrade struct {
	ended func()
	// socket is nil after the end. Under KeepHijackedConns it may be left to the garbage collector.
	socket atomic.Pointer[syscall.RawConn]
}

func watchUpgrade(ctx *fasthttp.RequestCtx, ended func()) {
	u := &upgrade{ended: ended}
	ctx.SetUserValue(u, u)
	if socket := inspect.Socket(ctx.Conn()); socket != nil {
		u.socket.Store(&socket)
		u.checkAfter(10 * time.Millisecond)
	}
}

func (u *upgrade) Close() error {
	u.socket.Store(nil)
	u.ended()
	return nil
}

// checkAfter looks at the socket less and less often, since an upgrade that fails does so early.
func (u *upgrade) checkAfter(wait time.Duration) {
	time.AfterFunc(wait, func() {
		if socket := u.socket.Load(); socket != nil && isOpen(*socket) {
			u.checkAfter(2 * wait)
		} else {
			u.ended()
		}
	})
}

func isOpen(socket syscall.RawConn) bool { return socket.Control(func(uintptr) {}) == nil }
