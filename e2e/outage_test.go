package e2e

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// longestWait is the default timeout with room for a busy machine, and well
// under go-redis's own 3 s.
const longestWait = 2 * time.Second

// traffic keeps up a paced load over many keys, for half a minute at most.
func traffic(t *testing.T, urls ...string) (sent *atomic.Int64, stop func()) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	sent = new(atomic.Int64)
	var wg sync.WaitGroup
	for worker := range 16 {
		wg.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				start := time.Now()
				r := fetch(t, keepAlive, fmt.Sprint(urls[worker%len(urls)], "/load", sent.Add(1)%500))
				if waited := time.Since(start); r.status >= 500 || waited > longestWait {
					t.Errorf("status %d after %v, want one below 500 within %v", r.status, waited, longestWait)
				}
			}
		})
	}
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return sent, stop
}

var freshKeys atomic.Int64

func freshKey() string { return fmt.Sprint("/fresh", freshKeys.Add(1)) }

func waitFor(t *testing.T, limit time.Duration, where string, urls ...string) {
	t.Helper()
	testserver.Eventually(t, limit, "counting to be "+where, func() bool {
		for _, url := range urls {
			if fetch(t, keepAlive, url+freshKey()).body != where {
				return false
			}
		}
		return true
	})
}

// health follows the StorageDown and StorageRecovered events, and counts the
// decisions that waited for the store.
type health struct{ lost, back, waited atomic.Int64 }

func (h *health) OnDecision(d limiter.Decision) {
	if d.StorageTime > 0 {
		h.waited.Add(1)
	}
}

func (h *health) OnStorage(e limiter.StorageEvent) {
	switch e.Kind {
	case limiter.StorageDown:
		h.lost.Add(1)
	case limiter.StorageRecovered:
		h.back.Add(1)
	}
}

func signal(t *testing.T, r *testserver.Redis, sig syscall.Signal) {
	testserver.Must(t, r.Cmd.Process.Signal(sig))
}

func TestRedisOutages(t *testing.T) {
	type action func(*testing.T, *testserver.Redis)
	for name, outage := range map[string]struct{ begin, end action }{
		"Killed": {
			func(_ *testing.T, r *testserver.Redis) { r.Kill() },
			func(_ *testing.T, r *testserver.Redis) { r.Restart() },
		},
		"Frozen": {
			func(t *testing.T, r *testserver.Redis) { signal(t, r, syscall.SIGSTOP) },
			func(t *testing.T, r *testserver.Redis) { signal(t, r, syscall.SIGCONT) },
		},
		"OutOfMemory": {
			func(_ *testing.T, r *testserver.Redis) { r.Do("config", "set", "maxmemory", "1") },
			func(_ *testing.T, r *testserver.Redis) { r.Do("config", "set", "maxmemory", "0") },
		},
		"ReadOnly": {
			func(t *testing.T, r *testserver.Redis) {
				host, port, _ := net.SplitHostPort(testserver.FreeAddr(t))
				r.Do("replicaof", host, port)
			},
			func(_ *testing.T, r *testserver.Redis) { r.Do("replicaof", "no", "one") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			redis, events := testserver.StartRedis(t), new(health)
			cfg := limiter.Config{Max: 1000, Observer: events}
			cfg.Storage = testserver.Storage(t, redis.Addr)
			a := instance(t, cfg)
			cfg.Storage = testserver.Storage(t, redis.Addr)
			b := instance(t, cfg)
			wantAdmitted(t, keepAlive, 998, 998, a+"/nearly")
			sent, stop := traffic(t, a, b)
			testserver.Eventually(t, patient, "load", func() bool { return sent.Load() > 200 })

			outage.begin(t, redis)
			testserver.Eventually(t, patient, "both to notice", func() bool { return events.lost.Load() == 2 })
			time.Sleep(1200 * time.Millisecond) // for those already waiting
			waited := events.waited.Load()
			wantAdmitted(t, keepAlive, 50, 2, a+"/nearly")
			wantAdmitted(t, keepAlive, 1200, 1000, b+"/new")
			time.Sleep(2 * time.Second) // of load and failing probes
			if n := events.waited.Load() - waited; n != 0 {
				t.Errorf("during the outage %d requests waited, want none", n)
			}

			outage.end(t, redis)
			waitFor(t, 3*time.Second, "shared", a, b)
			stop()
			wantAdmitted(t, keepAlive, 1200, 1000, a+"/after", b+"/after")
			if events.lost.Load() != 2 || events.back.Load() != 2 {
				t.Errorf("two instances reported %d losses and %d returns, want 2 of each", events.lost.Load(), events.back.Load())
			}
		})
	}
}

func TestScriptsFlushedUnderLoad(t *testing.T) {
	redis := testserver.StartRedis(t)
	url := instance(t, limiter.Config{Max: 1000, Storage: testserver.Storage(t, redis.Addr)})
	ctx, cancel := context.WithTimeout(t.Context(), patient)
	defer cancel()
	go func() {
		for redis.Client.ScriptFlush(ctx).Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	if bodies := wantAdmitted(t, keepAlive, 1500, 1000, url); bodies["local"] != 0 {
		t.Errorf("counted: %v, want none local", bodies)
	}
}

// The freeze outlasts go-redis's read timeout, at which it would send again.
func TestFrozenRedisIsChargedOnce(t *testing.T) {
	t.Parallel()
	redis := testserver.StartRedis(t)
	client := goredis.NewClient(&goredis.Options{Addr: redis.Addr})
	url := instance(t, limiter.Config{Max: 1000, Storage: testserver.StorageOf(t, client)})
	wantAdmitted(t, keepAlive, 100, 100, url)
	var connections []func() error
	for range 10 { // spare connections, on which a retry would get through
		conn := client.Conn()
		testserver.Must(t, conn.Ping(t.Context()).Err())
		connections = append(connections, conn.Close)
	}
	for _, release := range connections {
		testserver.Must(t, release())
	}
	signal(t, redis, syscall.SIGSTOP)
	wantAdmitted(t, keepAlive, 2, 2, url)
	time.Sleep(client.Options().ReadTimeout + time.Second/2)
	signal(t, redis, syscall.SIGCONT)
	waitFor(t, 3*time.Second, "shared", url)
	if left, _ := strconv.Atoi(fetch(t, keepAlive, url).header.Get("RateLimit-Remaining")); left != 897 {
		t.Errorf("%d remaining after 103 requests, want 897", left)
	}
}
