package keys

import (
	"runtime"
	"sync"
	"unsafe"
	"weak"
)

// kinds holds the Kind of each key function that this package has made. A key
// function is a bare closure, and is known here by its address, so that calling
// it costs no more for having a Kind.
var kinds sync.Map // Kind by weak.Pointer[byte]

// closureOf returns what a func value points to.
func closureOf[C any](f Func[C]) *byte { return *(**byte)(unsafe.Pointer(&f)) }

// described notes the Kind of f, for as long as f lives, and returns f.
func described[C any](kind Kind, f Func[C]) Func[C] {
	id := weak.Make(closureOf(f))
	kinds.Store(id, kind)
	runtime.AddCleanup(closureOf(f), func(id weak.Pointer[byte]) { kinds.Delete(id) }, id)
	return f
}

// AsCustom notes that f makes keys with [StartCustom], and returns f.
func AsCustom[C any](f Func[C]) Func[C] { return described(customKind, f) }

// KindOf returns the Kind of a key function. nil is the default key.
func KindOf[C any](f Func[C]) Kind {
	if f == nil {
		return addressKind(defaultV6Bits)
	}
	if kind, ok := kinds.Load(weak.Make(closureOf(f))); ok {
		return kind.(Kind)
	}
	return unknownKind
}

func kindsOf[C any, F ~func(C, []byte) ([]byte, bool)](funcs []F) (all []Kind) {
	for _, f := range funcs {
		all = append(all, KindOf[C](f))
	}
	return all
}
