package shm

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// The file is sparse. It starts with a directory, whose first word is the seed
// and whose word i names the region at offset i*stride.
const (
	regions     = 4096
	stride      = 1 << 32
	joinTimeout = 3 * time.Second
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
	mem, err := mmap(fd, 0, Size[atomic.Uint64](regions))
	if err != nil {
		return nil, err
	}
	f := &file{fd, Carve[atomic.Uint64](&Region{free: mem}, regions)}
	f.directory[0].CompareAndSwap(0, rand.Uint64()|1)
	return f, nil
})

// Join meets this process's siblings, once. After it no call needs a sibling
// to be running.
func Join() error {
	_, err := joined()
	return err
}

// Open maps the region of the given name.
func Open(name string, size int) (*Region, error) {
	f, err := joined()
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(name))
	id := binary.BigEndian.Uint64(sum[:]) | 1
	for i := 1; i < regions; i++ {
		if entry := &f.directory[i]; entry.CompareAndSwap(0, id) || entry.Load() == id {
			mem, err := mmap(f.fd, int64(i)*stride, size)
			return &Region{Seed: f.directory[0].Load(), free: mem}, err
		}
	}
	return nil, fmt.Errorf("more than %d limiters", regions-1)
}

func mmap(fd int, offset int64, size int) ([]byte, error) {
	mem, err := unix.Mmap(fd, offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return mem, os.NewSyscallError("mmap", err)
}

// meet returns the descriptor of the siblings' file.
func meet() (int, error) {
	addr, err := meetingPlace()
	if err != nil {
		return 0, err
	}
	for deadline := time.Now().Add(joinTimeout); ; time.Sleep(time.Millisecond) {
		ln, err := net.ListenUnix("unix", addr)
		if err == nil {
			return host(ln)
		}
		if !errors.Is(err, unix.EADDRINUSE) {
			return 0, err
		}
		// A host that has bound the name may not be listening yet.
		if fd, err := fetch(addr, deadline); !errors.Is(err, unix.ECONNREFUSED) || time.Now().After(deadline) {
			return fd, err
		}
	}
}

// meetingPlace names one run of one program. A process ID alone would not do:
// IDs are reused, and repeat between containers that share a network.
func meetingPlace() (*net.UnixAddr, error) {
	parent := os.Getppid()
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if err != nil {
		return nil, err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", parent))
	if err != nil {
		return nil, err
	}
	const startTime = 19 // among the fields after the command's name, see proc_pid_stat(5)
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	run := sha256.Sum256(fmt.Appendf(nil, "%s %d %s %q", namespace, parent, fields[startTime], os.Args))
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@limiter-%x", run[:16])}, nil
}

func host(ln *net.UnixListener) (int, error) {
	fd, err := unix.MemfdCreate("limiter", unix.MFD_CLOEXEC)
	if err == nil {
		err = errors.Join(unix.Fchmod(fd, 0o600), unix.Ftruncate(fd, regions*stride))
	}
	if err != nil {
		return 0, errors.Join(os.NewSyscallError("memfd_create", err), ln.Close())
	}
	go func() {
		for {
			conn, err := ln.AcceptUnix()
			if err != nil { // out of descriptors, for now
				time.Sleep(100 * time.Millisecond)
				continue
			}
			if checkUser(conn) == nil {
				_, _, _ = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil) // the sibling reports a failure
			}
			_ = conn.Close()
		}
	}()
	return fd, nil
}

func fetch(addr *net.UnixAddr, deadline time.Time) (int, error) {
	conn, err := net.DialUnix("unix", nil, addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := errors.Join(checkUser(conn), conn.SetDeadline(deadline)); err != nil {
		return 0, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return 0, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.New("the first child sent no file")
}

// checkUser stands in for the permissions that an abstract socket lacks. Both
// ends call it, so that another user can neither get the file nor supply one.
func checkUser(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(controlErr, err); err != nil {
		return err
	}
	if int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("user %d holds the children's socket", peer.Uid)
	}
	return nil
}
