package inspect

import (
	"reflect"
	"runtime"
	"strings"
	"sync"
)

const (
	// stride is far less than the size of the cache's handler, or of idempotency's.
	stride = 256
	// widestGap allows for the linker's own code between the sections of a large program.
	widestGap = 1 << 20

	anyMiddleware = ^Middleware(0)
)

// Linked returns the middleware that the program has the code of. No other can be on a
// call stack. The first call looks through all the code, which takes some milliseconds.
var Linked = sync.OnceValue(func() (kinds Middleware) {
	pc := reflect.ValueOf(runtime.GC).Pointer()
	for runtime.FuncForPC(pc-stride) != nil {
		pc -= stride
	}
	for lastFound := pc; pc-lastFound < widestGap; pc += stride {
		f := runtime.FuncForPC(pc)
		if f == nil {
			continue
		}
		lastFound = pc
		f = runtime.FuncForPC(f.Entry()) // and not a function that is inlined at pc
		if strings.HasPrefix(f.Name(), "plugin.") {
			return anyMiddleware // more code can be loaded
		}
		kinds |= identify(f, f.Entry())
	}
	if kinds&Serving == 0 {
		return anyMiddleware // Fiber is somewhere else, as in a shared library
	}
	return kinds
})
