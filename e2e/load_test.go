package e2e

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

type process struct {
	*testserver.Process
	url string
}

func startApp(t *testing.T, binary string, env ...string) process {
	addr, cmd := testserver.FreeAddr(t), exec.Command(binary)
	cmd.Env = append(append(os.Environ(), env...), "ADDR="+addr)
	return process{testserver.Start(t, cmd, addr), "http://" + addr}
}

// These tests want the cores to themselves, so they are not parallel.
func TestABusyProcessStaysExact(t *testing.T) {
	binary := testserver.Build(t, "./rushapp")
	for name, start := range deployments {
		t.Run(name, func(t *testing.T) {
			d := start(t)
			var apps []process
			for range 3 {
				apps = append(apps, startApp(t, binary, "STORAGE="+d.url, "GOMAXPROCS=1"))
			}
			t.Run("LoginRush", func(t *testing.T) { loginRush(t, apps) })
			t.Run("ManyConnectionsAndAPause", func(t *testing.T) { manyConnections(t, apps) })
			for _, app := range apps {
				if strings.Contains(app.Output(), "limiter:") {
					t.Errorf("want no log line, got %s", app.Output())
				}
			}
		})
	}
}

// loginRush shares 20 keys between three apps, while the first serves 32 slow logins at a time.
func loginRush(t *testing.T, apps []process) {
	var logins sync.WaitGroup
	for range 32 {
		logins.Go(func() {
			for range 2 {
				if status := fetch(t, keepAlive, apps[0].url+"/login/ada").status; status != 200 {
					t.Errorf("a good login got %d, want 200", status)
				}
			}
		})
	}
	var urls []string
	for key := range 20 {
		for _, app := range apps {
			urls = append(urls, fmt.Sprint(app.url, "/rush", key))
		}
	}
	wantAdmitted(t, keepAlive, 300, 100, urls...)
	logins.Wait()
	if left := fetch(t, keepAlive, apps[1].url+"/login/ada").header.Get("RateLimit-Remaining"); left != "40" {
		t.Errorf("good logins left %s, want all 40", left)
	}
}

func manyConnections(t *testing.T, apps []process) {
	conns := make([]net.Conn, 5000)
	for i := range conns {
		conn, err := net.Dial("tcp", strings.TrimPrefix(apps[min(i%10/9, 1)].url, "http://"))
		testserver.Must(t, err)
		defer conn.Close()
		testserver.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		conns[i] = conn
	}
	for i, conn := range conns {
		_, err := fmt.Fprintf(conn, "GET /many%d HTTP/1.1\r\nHost: test\r\n\r\n", i/10)
		testserver.Must(t, err)
		if i == len(conns)/2 {
			testserver.Must(t, apps[0].Cmd.Process.Signal(syscall.SIGSTOP))
			time.AfterFunc(300*time.Millisecond, func() { _ = apps[0].Cmd.Process.Signal(syscall.SIGCONT) })
		}
	}
	admitted := 0
	for _, conn := range conns {
		resp, err := http.ReadResponse(bufio.NewReaderSize(conn, 512), nil)
		testserver.Must(t, err)
		if resp.StatusCode == 200 {
			admitted++
		}
	}
	if admitted != 2500 {
		t.Errorf("%d admitted on 500 keys with a limit of 5, want 2500", admitted)
	}
}

func heapInUse() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAnOutageWithManyKeys(t *testing.T) {
	keys := 1_000_000
	if raceDetector {
		keys = 50_000
	}
	d := deployments["Plain"](t)
	l := newLimiter(t, limiter.Config{Name: "api", Storage: d.connect(t)})
	take := func(key limiter.Key) limiter.Result {
		res, err := l.TakeKey(context.Background(), key)
		testserver.Must(t, err)
		return res
	}
	heap, goroutines := heapInUse(), runtime.NumGoroutine()
	thaw := d.freeze(t)
	for i := range keys {
		take(limiter.UserKey(i))
	}
	each, grown := (heapInUse()-heap)/int64(keys), runtime.NumGoroutine()-goroutines
	if each > 250 || grown > 100 {
		t.Errorf("%d bytes for each key, and %d more goroutines; want at most 250 and 100", each, grown)
	}

	thaw()
	start := time.Now()
	testserver.Eventually(t, recovery, "shared counting", func() bool { return !take(limiter.CustomKey("probe")).Degraded })
	var slowest time.Duration
	testserver.Eventually(t, 5*time.Minute, "every key to be paid", func() bool {
		asked := time.Now()
		if res, _ := l.PeekKey(context.Background(), limiter.UserKey(rand.N(keys))); res.Degraded || res.Remaining != 4 {
			t.Fatalf("meanwhile a key has %+v, want 4 remaining in the store", res)
		}
		slowest = max(slowest, time.Since(asked))
		return d.servers[0].Client.DBSize(t.Context()).Val() > int64(keys)
	})
	t.Logf("%d keys took %d bytes each, and were paid in %v. The slowest request meanwhile took %v", keys, each, time.Since(start), slowest)
	testserver.Eventually(t, patient, "the debts' memory to be freed", func() bool { return (heapInUse()-heap)/int64(keys) < 80 })
	runtime.KeepAlive(l)
}
