package shm

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	mostSiblings = 512
	joinTimeout  = 10 * time.Second
	fetchTimeout = time.Second
)

// meet returns the descriptor of the siblings' file, and from then on hands it to
// others. Every child does, so a restarted one finds it while any is alive.
func meet() (fd int, err error) {
	place, err := meetingPlace()
	if err != nil {
		return 0, err
	}
	turn, err := awaitTurn(place)
	if err != nil {
		return 0, err
	}
	defer turn.Close()

	fd, err = fetchFromAny(place)
	if errors.Is(err, unix.ECONNREFUSED) {
		fd, err = create()
	}
	if err != nil {
		return 0, err
	}
	for i := range mostSiblings {
		if ln, err := net.ListenUnix("unix", socket(place, i)); err == nil {
			go handOut(ln, fd)
			break
		}
	}
	return fd, nil
}

func socket(place string, i int) *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprint(place, "-", i)}
}

// awaitTurn lets one child join at a time, so that only one makes the file.
func awaitTurn(place string) (io.Closer, error) {
	for deadline := time.Now().Add(joinTimeout); ; time.Sleep(time.Millisecond) {
		turn, err := net.Listen("unix", place)
		if !errors.Is(err, unix.EADDRINUSE) || time.Now().After(deadline) {
			return turn, err
		}
	}
}

// fetchFromAny returns ECONNREFUSED if no sibling is there.
func fetchFromAny(place string) (int, error) {
	var failure error = unix.ECONNREFUSED
	for i := range mostSiblings {
		fd, err := fetch(socket(place, i))
		if err == nil {
			return fd, nil
		}
		died := errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, io.EOF)
		if !died {
			failure = err
		}
	}
	return 0, failure
}

func create() (int, error) {
	fd, err := unix.MemfdCreate("limiter", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("memfd_create", err)
	}
	err = errors.Join(os.NewSyscallError("fchmod", unix.Fchmod(fd, 0o600)), os.NewSyscallError("ftruncate", unix.Ftruncate(fd, regions*stride)))
	if errors.Is(err, unix.EFBIG) {
		err = errors.New("the limit on file size (ulimit -f) is too low for its sparse file")
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

func handOut(ln *net.UnixListener, fd int) {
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
}

// meetingPlace names one run of one program. A process ID alone would not do:
// IDs are reused, and repeat between containers that share a network.
func meetingPlace() (string, error) {
	parent := os.Getppid()
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if err != nil {
		return "", err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", parent))
	if err != nil {
		return "", err
	}
	const startTime = 19 // among the fields after the command's name, see proc_pid_stat(5)
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	run := sha256.Sum256(fmt.Appendf(nil, "%s %d %s %q", namespace, parent, fields[startTime], os.Args))
	return fmt.Sprintf("@limiter-%x", run[:16]), nil
}

func fetch(addr *net.UnixAddr) (int, error) {
	conn, err := net.DialUnix("unix", nil, addr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := errors.Join(checkUser(conn), conn.SetDeadline(time.Now().Add(fetchTimeout))); err != nil {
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
	return 0, errors.New("a sibling sent no file")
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
