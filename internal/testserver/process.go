// Package testserver starts real servers on loopback for tests and benchmarks.
package testserver

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// T is the part of testing.TB that the benchmark program can supply too.
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Program returns the path of an installed program, or skips the test.
func Program(t T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not installed; make test installs it", name)
	}
	return path
}

// Must ends the test at an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits for something that another process does.
func Eventually(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", limit, what)
		}
	}
}

// Listen returns a listener on a free loopback port, closed with the test.
func Listen(t T) net.Listener {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { _ = ln.Close() })
	return ln
}

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr(t T) string {
	t.Helper()
	ln := Listen(t)
	defer ln.Close()
	return ln.Addr().String()
}

// Process is a running program, killed with the test.
type Process struct {
	*exec.Cmd
	log string
}

// Start runs cmd, and waits until it listens on addr.
func Start(t T, cmd *exec.Cmd, addr string) *Process {
	t.Helper()
	p := &Process{cmd, filepath.Join(t.TempDir(), "output")}
	out, err := os.Create(p.log)
	Must(t, err)
	defer out.Close()
	cmd.Stdout, cmd.Stderr = out, out
	Must(t, cmd.Start())
	t.Cleanup(p.Kill)
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("tcp", addr); err == nil {
			_ = conn.Close()
			return p
		}
	}
	t.Fatalf("%v did not listen on %s:\n%s", cmd.Args, addr, p.Output())
	return nil
}

// Kill ends the process at once.
func (p *Process) Kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// Output returns what the process has printed.
func (p *Process) Output() string {
	out, _ := os.ReadFile(p.log)
	return string(out)
}

// Build compiles a main package, and returns the binary's path.
func Build(t T, pkg string, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "program")
	if out, err := exec.Command("go", append(append([]string{"build", "-o", binary}, flags...), pkg)...).CombinedOutput(); err != nil {
		t.Fatalf("go build %s: %v\n%s", pkg, err, out)
	}
	return binary
}
