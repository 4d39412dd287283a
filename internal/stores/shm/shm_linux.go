package shm

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// The file is sparse. It starts with a directory, whose first word is the seed
// and whose word i names the region at offset i*stride.
const (
	regions = 4096
	stride  = 1 << 32
)

type file struct {
	fd        int
	directory []atomic.Uint64
}

var joined = sync.OnceValues(func() (*file, error) {
	fd, err := meet()
	if err != nil {
		return nil, err
	}
	directory, err := Map[atomic.Uint64](&Region{fd: fd}, 0, regions)
	if err != nil {
		return nil, err
	}
	f := &file{fd, directory}
	f.directory[0].CompareAndSwap(0, rand.Uint64()|1)
	return f, nil
})

// Join meets this process's siblings, once. After it no call needs a sibling
// to be running.
func Join() error {
	_, err := joined()
	return err
}

// Open returns the region of the given name.
func Open(name string) (*Region, error) {
	f, err := joined()
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(name))
	id := binary.BigEndian.Uint64(sum[:]) | 1
	for i := 1; i < regions; i++ {
		if entry := &f.directory[i]; entry.CompareAndSwap(0, id) || entry.Load() == id {
			return &Region{Seed: f.directory[0].Load(), fd: f.fd, offset: int64(i) * stride}, nil
		}
	}
	return nil, fmt.Errorf("more than %d limiters", regions-1)
}

func (r *Region) mmap(offset int64, size int) ([]byte, error) {
	mem, err := unix.Mmap(r.fd, r.offset+offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if errors.Is(err, unix.ENOMEM) {
		return nil, errors.New("the limit on virtual memory (ulimit -v) is too low")
	}
	return mem, os.NewSyscallError("mmap", err)
}

// alive reports whether a process still exists.
func alive(pid int) bool { return !errors.Is(unix.Kill(pid, 0), unix.ESRCH) }
