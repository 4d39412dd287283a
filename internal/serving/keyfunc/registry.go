package keyfunc

import (
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"github.com/limiter/limiter/internal/keys"
)

// kinds holds the Kind of each key function that this package has made. A key
// function is a bare closure, and is known here by its address, so that calling
// it costs no more for having a Kind.
var kinds sync.Map // *noted by address

type noted struct {
	closure weak.Pointer[byte] // tells it from a later closure at the same address
	kind    keys.Kind
}

// closureOf returns what a func value points to.
func closureOf[C any](f Func[C]) *byte { return *(**byte)(unsafe.Pointer(&f)) }

func addressOf(closure *byte) uintptr { return uintptr(unsafe.Pointer(closure)) }

// described notes the Kind of f, for as long as f lives, and returns f.
func described[C any](kind keys.Kind, f Func[C]) Func[C] {
	closure := closureOf(f)
	address, note := addressOf(closure), &noted{weak.Make(closure), kind}
	kinds.Store(address, note)
	runtime.AddCleanup(closure, func(note *noted) { kinds.CompareAndDelete(address, note) }, note)
	return f
}

// AsCustom notes that f makes keys with [StartCustom], and returns f.
func AsCustom[C any](f Func[C]) Func[C] { return described(keys.CustomKind, f) }

// KindOf returns the Kind of a key function. nil is the default key.
func KindOf[C any](f Func[C]) keys.Kind {
	if f == nil {
		return keys.AddressKind(keys.DefaultV6Bits)
	}
	// A user's plain function is in read-only memory, where weak.Make would end the process.
	closure := closureOf(f)
	if note, ok := kinds.Load(addressOf(closure)); ok && note.(*noted).closure.Value() == closure {
		return note.(*noted).kind
	}
	return keys.UnknownKind
}

func kindsOf[C any, F ~func(C, []byte) ([]byte, bool)](funcs []F) (all []keys.Kind) {
	for _, f := range funcs {
		all = append(all, KindOf[C](f))
	}
	return all
}
