//go:build unix

package testserver

import (
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Server is a database that a test can kill, restart and freeze. It keeps its
// files over a restart.
type Server struct {
	Addr, Port string

	t       T
	dir     string
	owner   *syscall.Credential // nil unless the tests run as root
	command func() *exec.Cmd
	ready   func() bool    // if set, says whether it serves, once it listens
	fatal   syscall.Signal // ends it at once
	process *Process
}

// newServer makes the server's directory. Most databases refuse to run as root,
// and another user could not enter the test's own directory.
func newServer(t T) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "limiter")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &Server{Addr: FreeAddr(t), t: t, dir: dir, fatal: syscall.SIGKILL}
	_, s.Port, _ = net.SplitHostPort(s.Addr)
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		Must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		Must(t, os.Chown(dir, uid, gid))
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return s
}

// program returns a command that runs as the server's owner.
func (s *Server) program(name string, args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := exec.Command(installed(s.t, name), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// installed also looks where Debian keeps servers, which is not on a user's PATH.
func installed(t T, name string) string {
	t.Helper()
	for _, dir := range []string{"/usr/lib/postgresql/*/bin", "/usr/sbin"} {
		if paths, _ := filepath.Glob(filepath.Join(dir, name)); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	return Program(t, name)
}

func (s *Server) run(name string, args ...string) {
	s.t.Helper()
	if out, err := s.program(name, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

// Restart starts a killed server again, on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	s.process = Start(s.t, s.command(), s.Addr)
	s.t.Cleanup(s.Kill)
	if s.ready != nil {
		Eventually(s.t, startLimit, "the server to be ready", s.ready)
	}
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.process.ProcessState == nil {
		s.Thaw()
		_ = s.process.Process.Signal(s.fatal)
		_ = s.process.Wait()
	}
}

// Freeze stops the server without closing its connections.
func (s *Server) Freeze() { s.signalAll(syscall.SIGSTOP) }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.signalAll(syscall.SIGCONT) }

// Output returns what the server has logged since it last started.
func (s *Server) Output() string { return s.process.Output() }

// signalAll includes the server's children: Postgres has one for each connection.
func (s *Server) signalAll(signal syscall.Signal) {
	_ = s.process.Process.Signal(signal)
	parent := strconv.Itoa(s.process.Process.Pid)
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		status, _ := os.ReadFile(path)
		child, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if err == nil && strings.Contains(string(status), "\nPPid:\t"+parent+"\n") {
			_ = syscall.Kill(child, signal)
		}
	}
}
