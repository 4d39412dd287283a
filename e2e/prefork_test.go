package e2e

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/limiter/limiter/internal/testserver"
)

type family struct {
	*testserver.Process
	url      string
	children map[string]int
}

var fresh = dialFrom("127.0.0.1")

func startFamily(t *testing.T, cmd *exec.Cmd) *family {
	addr := testserver.FreeAddr(t)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "GOMAXPROCS=4", "ADDR="+addr), &syscall.SysProcAttr{Setpgid: true}
	f := &family{Process: testserver.Start(t, cmd, addr), url: "http://" + addr}
	t.Cleanup(f.killAll)
	testserver.Eventually(t, patient, "four children", func() bool {
		_, f.children = flood(t, fresh, 60, f.url+"/pid")
		return len(f.children) == 4
	})
	return f
}

func (f *family) killAll() { _ = syscall.Kill(-f.Cmd.Process.Pid, syscall.SIGKILL) }

// held returns the children's shared files, and the socket at which they met.
func (f *family) held(t *testing.T) (files []string, socket string) {
	sockets, err := os.ReadFile("/proc/net/unix")
	testserver.Must(t, err)
	for pid := range f.children {
		fds, _ := filepath.Glob("/proc/" + pid + "/fd/*")
		for _, fd := range fds {
			target, _ := os.Readlink(fd)
			if strings.HasPrefix(target, "/memfd:limiter") {
				files = append(files, fd)
			} else if inode, ok := strings.CutPrefix(target, "socket:["); ok {
				if m := regexp.MustCompile(` ` + strings.TrimSuffix(inode, "]") + ` (@limiter\S+)`).FindSubmatch(sockets); m != nil {
					socket = string(m[1])
				}
			}
		}
	}
	return files, socket
}

func TestPrefork(t *testing.T) {
	binary := testserver.Build(t, "./preforkapp")

	t.Run("OneBudget", func(t *testing.T) {
		first, second := startFamily(t, exec.Command(binary)), startFamily(t, exec.Command(binary))
		if served := wantAdmitted(t, fresh, 2000, 100, first.url+"/unnamed1"); len(served) < 2 {
			t.Errorf("served by %v, want at least two children", served)
		}
		for _, path := range []string{"/unnamed2", "/named1", "/named2", "/wrapped1", "/wrapped2"} {
			wantAdmitted(t, fresh, 300, 100, first.url+path)
		}
		wantAdmitted(t, fresh, 300, 100, second.url+"/unnamed1")
		wantAdmitted(t, fresh, 300, 100, first.url+"/all/ann")
		wantAdmitted(t, fresh, 100, 50, first.url+"/all/bob")
		if output := first.Output() + second.Output(); output != "" {
			t.Errorf("want no log line, got %s", output)
		}
	})

	t.Run("PrivateAndLeavesNothing", func(t *testing.T) {
		f := startFamily(t, exec.Command(binary))
		files, socket := f.held(t)
		if len(files) != 4 || socket == "" {
			t.Fatalf("files %v, socket %q; want four files and a socket", files, socket)
		}
		info, err := os.Stat(files[0])
		if err != nil || info.Mode().Perm() != 0o600 || info.Sys().(*syscall.Stat_t).Nlink != 0 {
			t.Errorf("got %+v, %v; want a file with no name and the mode 0600", info, err)
		}
		if !handsOver(t, socket) {
			t.Error("want our own user to be given the file")
		}
		if os.Geteuid() == 0 { // only root can act as someone else
			testserver.Must(t, syscall.Seteuid(65534))
			got := handsOver(t, socket)
			if testserver.Must(t, syscall.Seteuid(0)); got {
				t.Error("another user is given the file, want it refused")
			}
		}
		f.killAll()
		testserver.Eventually(t, patient, "the file and socket to go", func() bool {
			files, _ := f.held(t)
			sockets, _ := os.ReadFile("/proc/net/unix")
			return len(files) == 0 && !strings.Contains(string(sockets), socket)
		})
	})

	t.Run("MemoryDriver", func(t *testing.T) {
		t.Setenv("MEMORY", "1")
		if output := startFamily(t, exec.Command(binary)).Output(); strings.Count(output, "leave Config.Storage out") != 4 {
			t.Errorf("want one line from each child:\n%s", output)
		}
	})

	t.Run("LittleAddressSpace", func(t *testing.T) {
		f := startFamily(t, exec.Command("sh", "-c", fmt.Sprintf("ulimit -v 4000000 && exec %q", binary)))
		wantAdmitted(t, fresh, 300, 100, f.url+"/many")
		if f.Output() != "" {
			t.Errorf("want no log line, got %s", f.Output())
		}
	})

	t.Run("HashesAreSeededForEachRun", func(t *testing.T) {
		_, first := flood(t, fresh, 40, startFamily(t, exec.Command(binary)).url+"/hash")
		_, second := flood(t, fresh, 40, startFamily(t, exec.Command(binary)).url+"/hash")
		if len(first) != 1 || len(second) != 1 || maps.Equal(first, second) {
			t.Errorf("one run gave %v, and another %v; want one value in each run, and the two to differ", first, second)
		}
	})

	t.Run("LockedDown", func(t *testing.T) {
		f := startFamily(t, exec.Command("sh", "-c", fmt.Sprintf("ulimit -f 1024 && exec %q", binary)))
		wantAdmitted(t, fresh, 1000, 400, f.url+"/unnamed1")
		if n := strings.Count(f.Output(), "(ulimit -f) is too low"); n != 4 {
			t.Errorf("want one line from each child:\n%s", f.Output())
		}
	})
}

func handsOver(t *testing.T, socket string) bool {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		t.Error(err)
		return false
	}
	defer conn.Close()
	n, _ := conn.Read(make([]byte, 1)) // the byte that the descriptor travels with
	return n == 1
}
