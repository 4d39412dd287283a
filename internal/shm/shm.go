// Package shm shares memory between the children of one Prefork parent. All of
// the library's unsafe and system-specific code is here.
//
// The parent cannot pass anything down, since it does not know that it will
// fork when limiters are made. So the children meet at an abstract Unix socket
// named after their parent. The first to bind it makes an anonymous file and
// hands its descriptor to the others. Neither has a name in any file system:
// the kernel frees both with the last child, however that ends.
package shm

import "unsafe"

// Region is shared memory that starts out as zeros and is never unmapped.
type Region struct {
	// Seed is random, and the same in all the processes.
	Seed uint64
	free []byte
}

// Size returns the bytes that [Carve] uses for n values: whole cache lines,
// which keeps every part aligned.
func Size[T any](n int) int {
	var value T
	return (n*int(unsafe.Sizeof(value)) + 63) &^ 63
}

// Carve takes the next n values from r. T must hold no pointers.
func Carve[T any](r *Region, n int) []T {
	size := Size[T](n)
	part := r.free[:size]
	r.free = r.free[size:]
	return unsafe.Slice((*T)(unsafe.Pointer(&part[0])), n)
}
