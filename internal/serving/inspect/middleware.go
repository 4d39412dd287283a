package inspect

import (
	"path"
	"runtime"
	"strings"
	"sync"
)

// Middleware is a set of Fiber's own code whose order matters to a limiter.
type Middleware uint8

// The members of a Middleware.
const (
	Cache Middleware = 1 << iota
	Idempotency
	CORS
	EncryptCookie
	Serving // serves a request
	Restart // RestartRouting
)

var byFolder = map[string]Middleware{"cache": Cache, "idempotency": Idempotency, "cors": CORS, "encryptcookie": EncryptCookie}

var knownCode = struct {
	sync.RWMutex
	at map[uintptr]Middleware
}{at: map[uintptr]Middleware{}}

// middlewareAt says whose code is at pc.
func middlewareAt(pc uintptr) Middleware {
	knownCode.RLock()
	kind, known := knownCode.at[pc]
	knownCode.RUnlock()
	if !known {
		kind = identify(runtime.FuncForPC(pc), pc)
		knownCode.Lock()
		knownCode.at[pc] = kind
		knownCode.Unlock()
	}
	return kind
}

func identify(f *runtime.Func, pc uintptr) Middleware {
	name := f.Name()
	switch {
	case !strings.Contains(name, "github.com/gofiber/fiber/"):
		return 0
	case strings.Contains(name, "/middleware/"):
		file, _ := f.FileLine(pc)
		return byFolder[path.Base(path.Dir(file))]
	case strings.HasSuffix(name, ").RestartRouting"):
		return Restart
	case strings.Contains(name, "(*App).next"):
		return Serving
	}
	return 0
}

// Calling returns the middleware that is on this goroutine's call stack. That
// finds it also behind a wrapper, but takes a microsecond or two.
func Calling() (kinds Middleware) {
	var pcs [128]uintptr
	for _, pc := range pcs[:runtime.Callers(2, pcs[:])] {
		kinds |= middlewareAt(pc - 1) // pc is the address to return to
	}
	return kinds
}
