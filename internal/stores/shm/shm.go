// Package shm shares memory between the children of one Prefork parent. All of
// the library's system-specific code is here.
//
// The parent cannot pass anything down, since it does not know that it will
// fork when limiters are made. So the children meet at abstract Unix sockets
// named after their parent. The first makes an anonymous file, and each hands
// its descriptor to those that come later. Nothing has a name in any file system:
// the kernel frees it all with the last child, however that ends.
package shm

import "unsafe"

// Region is 4 GB of shared memory that starts out as zeros. It takes address
// space only where it is mapped, and memory only where it is used.
type Region struct {
	// Seed is random, and the same in all the processes.
	Seed   uint64
	fd     int
	offset int64
}

// Size returns the bytes that [Map] takes for n values: a multiple of any page size.
func Size[T any](n int) int64 {
	const page = 64 << 10
	var value T
	return (int64(n)*int64(unsafe.Sizeof(value)) + page - 1) &^ (page - 1)
}

// Map maps n values at offset, for good. T must hold no pointers.
func Map[T any](r *Region, offset int64, n int) ([]T, error) {
	mem, err := r.mmap(offset, int(Size[T](n)))
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&mem[0])), n), nil
}
