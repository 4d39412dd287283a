package inspect

import (
	"path"
	"runtime"
	"strings"
	"sync"
)

// module starts the path of every package of Fiber's.
const module = "github.com/gofiber/fiber/"

// Middleware is a set of Fiber's own code whose order matters to a limiter.
type Middleware uint8

// The members of a Middleware.
const (
	Cache Middleware = 1 << iota
	Idempotency
	CORS
	EncryptCookie
	Timeout
	Serving // serves a request
)

var byFolder = map[string]Middleware{
	"cache": Cache, "idempotency": Idempotency, "cors": CORS, "encryptcookie": EncryptCookie, "timeout": Timeout,
}

var knownCode sync.Map // Middleware by program counter

// middlewareAt says whose code is at pc.
func middlewareAt(pc uintptr) Middleware {
	if kind, known := knownCode.Load(pc); known {
		return kind.(Middleware)
	}
	kind := identify(runtime.FuncForPC(pc), pc)
	knownCode.Store(pc, kind)
	return kind
}

// identify goes by the file too, because a closure takes the name of the function
// that its constructor was inlined into.
func identify(f *runtime.Func, pc uintptr) Middleware {
	name := f.Name()
	file, _ := f.FileLine(pc)
	parent, folder := path.Split(path.Dir(file))
	switch {
	case !strings.Contains(name, module) && !strings.Contains(file, module):
		return 0
	case strings.HasSuffix(parent, "/middleware/"):
		return byFolder[folder]
	case strings.Contains(name, "(*App).next"):
		return Serving
	}
	return 0
}

// Calling returns the middleware that is on this goroutine's call stack. That
// finds it also behind a wrapper, but takes a microsecond or two.
func Calling() (kinds Middleware) {
	var pcs [64]uintptr
	for skip, n := 2, len(pcs); n == len(pcs); skip += n {
		n = runtime.Callers(skip, pcs[:])
		for _, pc := range pcs[:n] {
			kinds |= middlewareAt(pc - 1) // pc is the address to return to
		}
	}
	return kinds
}
