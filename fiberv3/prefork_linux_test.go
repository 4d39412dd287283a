package limiter_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/limiter/limiter/internal/testserver"
)

type family struct {
	*testing.T
	url string
}

// get makes a new connection, so that any child may answer. A stopped one does not.
func (f family) get(path string) (status, pid int) {
	client := http.Client{Timeout: 500 * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(f.url + path)
	if err != nil {
		return 0, 0
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	pid, _ = strconv.Atoi(string(body))
	return resp.StatusCode, pid
}

func (f family) children() map[int]bool {
	seen := map[int]bool{}
	testserver.Eventually(f, time.Minute, "three children", func() bool {
		if status, pid := f.get("/pid"); status == 200 {
			seen[pid] = true
		}
		return len(seen) == 3
	})
	return seen
}

func (f family) kill(pid int) {
	testserver.Must(f, syscall.Kill(pid, syscall.SIGKILL))
	testserver.Eventually(f, time.Minute, "the child to go", func() bool { return syscall.Kill(pid, 0) != nil })
}

// killHoldingALock stops a child again and again, until another cannot get its lock.
func (f family) killHoldingALock() {
	_, pid := f.get("/spin")
	testserver.Eventually(f, time.Minute, "a child to stop with the lock", func() bool {
		testserver.Must(f, syscall.Kill(pid, syscall.SIGSTOP))
		time.Sleep(10 * time.Millisecond)
		if status, _ := f.get("/peek"); status == 500 {
			return true
		}
		testserver.Must(f, syscall.Kill(pid, syscall.SIGCONT))
		return false
	})
	f.kill(pid)
}

func TestPreforkChildrenAreRestarted(t *testing.T) {
	t.Parallel()
	addr, cmd := testserver.FreeAddr(t), exec.Command(testserver.Build(t, "./testdata/preforkapp"))
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "GOMAXPROCS=3", "ADDR="+addr), &syscall.SysProcAttr{Setpgid: true}
	testserver.Start(t, cmd, addr)
	t.Cleanup(func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	f, admitted := family{t, "http://" + addr}, 0
	send := func(n int) {
		f.children()
		for range n {
			switch status, _ := f.get("/limited"); status {
			case 200:
				admitted++
			case 429:
			default:
				t.Errorf("status %d, want 200 or 429", status)
			}
		}
	}

	f.wantAdmitted("/all/ann", 15)
	send(60)
	f.dashboardShows(`"admitted":60,"refused":0,"wouldRefuse"`) // a child takes with it what it has not reported
	for pid := range f.children() {
		f.kill(pid)
		f.children()
	}
	f.killHoldingALock()
	f.wantAdmitted("/all/bob", 5) // what Ann left of the wide limit
	send(150)
	if admitted != 70 {
		t.Errorf("%d admitted, want 70", admitted)
	}
	f.dashboardShows(`"admitted":70,"refused":140,"wouldRefuse"`)
}

func (f family) wantAdmitted(path string, want int) {
	f.children()
	admitted := 0
	for range 30 {
		if status, _ := f.get(path); status == 200 {
			admitted++
		}
	}
	if admitted != want {
		f.Errorf("%s: %d of 30 admitted, want %d", path, admitted, want)
	}
}

// dashboardShows waits for each child to agree, and so for each to have reported.
func (f family) dashboardShows(want string) {
	agree := map[string]bool{}
	testserver.Eventually(f, time.Minute, "the dashboard to show "+want, func() bool {
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		resp, err := client.Get(f.url + "/limits?data")
		testserver.Must(f, err)
		defer resp.Body.Close()
		data, _ := io.ReadAll(resp.Body)
		var child struct{ Name string }
		if json.Unmarshal(data, &child) == nil && strings.Contains(string(data), want) {
			agree[child.Name] = true
		}
		return len(agree) == 3
	})
}
