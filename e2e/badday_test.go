package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// recovery is how long after Redis's return the others must see an instance's counts.
const recovery = 3 * time.Second

func newLimiter(t *testing.T, cfg limiter.Config) *limiter.Limiter {
	cfg.Window = "1h"
	l, err := limiter.NewLimiter(cfg)
	testserver.Must(t, err)
	return l
}

// burst makes n calls at once, and counts those admitted and those that fell back.
func burst(t *testing.T, n int, call func(i int) (*limiter.Limiter, string)) (admitted, degraded int64) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			l, key := call(i)
			res, err := l.TakeKey(context.Background(), limiter.CustomKey(key))
			if err != nil {
				t.Error(err)
			}
			if res.Allowed {
				atomic.AddInt64(&admitted, 1)
			}
			if res.Degraded {
				atomic.AddInt64(&degraded, 1)
			}
		})
	}
	wg.Wait()
	return admitted, degraded
}

func wantExact(t *testing.T, n int, want int64, call func(i int) (*limiter.Limiter, string)) {
	t.Helper()
	if admitted, degraded := burst(t, n, call); admitted != want || degraded != 0 {
		t.Errorf("%d of %d admitted, and %d fell back; want %d and none", admitted, n, degraded, want)
	}
}

func always(l *limiter.Limiter, key string) func(int) (*limiter.Limiter, string) {
	return func(int) (*limiter.Limiter, string) { return l, key }
}

// wantLeft waits for what is left of a key to be one of want.
func wantLeft(t *testing.T, l *limiter.Limiter, key string, want ...int) {
	t.Helper()
	testserver.Eventually(t, recovery, fmt.Sprint(want, " to be left of ", key), func() bool {
		res, err := l.PeekKey(context.Background(), limiter.CustomKey(key))
		return err == nil && !res.Degraded && slices.Contains(want, res.Remaining)
	})
}

// afterOutage returns what may be left of a key. A server that is killed can take with
// it the one request that was in flight.
func afterOutage(outage string, left int) []int {
	if outage == "Killed" {
		return []int{left, left + 1}
	}
	return []int{left}
}

func TestShortStall(t *testing.T) {
	onEveryDeployment(t, func(t *testing.T, d *deployment) {
		open := func() *limiter.Limiter {
			return newLimiter(t, limiter.Config{Name: "quota", Max: 1000, Storage: d.connect(t)})
		}
		wantExact(t, 1000, 1000, always(open(), "k"))
		others := []*limiter.Limiter{open(), open()}
		thaw := sync.OnceFunc(d.freeze(t))
		defer thaw()
		time.AfterFunc(300*time.Millisecond, thaw)
		wantExact(t, 1000, 0, func(i int) (*limiter.Limiter, string) { return others[i%2], "k" })
	})
}

func TestDistantRedis(t *testing.T) {
	onEveryDeployment(t, func(t *testing.T, d *deployment) {
		distance := 120 * time.Millisecond
		if d.options.MasterName != "" {
			distance = 80 * time.Millisecond // Sentinel takes about twice as many round trips to connect
		}
		var cold []*limiter.Limiter
		for range 4 {
			cold = append(cold, newLimiter(t, limiter.Config{Name: "cold", Storage: d.connectFrom(t, distance)}))
		}
		wantExact(t, 100, 5, func(i int) (*limiter.Limiter, string) { return cold[i%4], "k" })

		var many []*limiter.Limiter
		store := d.connectFrom(t, 20*time.Millisecond)
		for i := range 50 {
			many = append(many, newLimiter(t, limiter.Config{Name: fmt.Sprint(i), Storage: store}))
		}
		wantExact(t, 1000, 250, func(i int) (*limiter.Limiter, string) { return many[i%50], "k" })
	})
}

// fillPool leaves twenty idle connections in the pool of a client that is not a cluster's.
func fillPool(t *testing.T, store any) {
	if client, ok := store.(interface{ Conn() redis.UniversalClient }).Conn().(*redis.Client); ok {
		for range min(20, client.Options().PoolSize) {
			conn := client.Conn()
			defer conn.Close()
			testserver.Must(t, conn.Ping(t.Context()).Err())
		}
	}
}

func TestRedisClosesIdleConnections(t *testing.T) {
	onEveryDeployment(t, func(t *testing.T, d *deployment) {
		store := d.connect(t)
		l := newLimiter(t, limiter.Config{Name: "quiet", Max: 1000, Storage: store})
		for _, n := range []int{1, 1, 1, 1, 200} {
			fillPool(t, store)
			for _, server := range d.servers {
				server.Do("client", "kill", "type", "normal")
			}
			wantExact(t, n, int64(n), always(l, "k"))
		}
		wantLeft(t, l, "k", 796)
	})
}

func TestAnOutageIsPaidBack(t *testing.T) {
	for name, begin := range map[string]func(*deployment, *testing.T) func(){"Frozen": (*deployment).freeze, "Killed": (*deployment).kill} {
		t.Run(name, func(t *testing.T) {
			onEveryDeployment(t, func(t *testing.T, d *deployment) {
				store := d.connect(t)
				here := newLimiter(t, limiter.Config{Name: "api", Storage: store})
				wantExact(t, 1, 1, always(here, "warm"))
				fillPool(t, store)

				end, start := begin(d, t), time.Now()
				for i := range 8 {
					if admitted, _ := burst(t, 1, always(here, "k")); (admitted == 1) != (i < 5) {
						t.Errorf("request %d: %d admitted, want only the first five admitted", i, admitted)
					}
				}
				if waited := time.Since(start); waited > longestWait {
					t.Errorf("eight requests waited %v, want at most %v", waited, longestWait)
				}
				end()
				for _, server := range d.servers { // a restarted cluster node takes two seconds to serve
					testserver.Eventually(t, patient, "Redis to serve", func() bool {
						return !strings.Contains(server.Client.ClusterInfo(t.Context()).Val(), "cluster_state:fail")
					})
				}
				elsewhere := newLimiter(t, limiter.Config{Name: "api", Max: 10, Storage: d.connect(t)})
				wantLeft(t, elsewhere, "k", afterOutage(name, 5)...)
				burst(t, 3, always(here, "k"))
				wantLeft(t, elsewhere, "k", 5)
			})
		})
	}
}

func TestGoodLoginsDuringStalls(t *testing.T) {
	onEveryDeployment(t, func(t *testing.T, d *deployment) {
		const timeout = 200 * time.Millisecond
		url := instance(t, limiter.Config{SkipSuccessfulRequests: true, Storage: d.connect(t), StorageTimeout: timeout})
		elsewhere := newLimiter(t, limiter.Config{Name: "api", Storage: d.connect(t)})
		for range 5 {
			testserver.Eventually(t, recovery, "shared counting", func() bool { return fetch(t, keepAlive, url+"/ada").body == "shared" })
			thaw := d.freeze(t)
			if r := fetch(t, keepAlive, url+"/ada"); r.status != 200 || r.body != "local" {
				t.Errorf("the login got %+v, want 200 and a local count", r)
			}
			thaw()
		}
		wantLeft(t, elsewhere, "/ada", 5)
	})
}

func TestCallersWithShortDeadlines(t *testing.T) {
	onEveryDeployment(t, func(t *testing.T, d *deployment) {
		events := new(health)
		l := newLimiter(t, limiter.Config{Name: "jobs", Storage: d.connect(t), Observer: events})
		wantExact(t, 1, 1, always(l, "k"))
		thaw := d.freeze(t)
		testserver.Eventually(t, 2*longestWait, "the policy to apply", func() bool {
			time.Sleep(200 * time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			res, err := l.TakeKey(ctx, limiter.CustomKey("k"))
			return err == nil && res.Degraded
		})
		thaw()
		wantLeft(t, l, "k", 3) // those that got an error are not charged
		if events.lost.Load() != 1 {
			t.Errorf("%d outages, want 1", events.lost.Load())
		}
	})
}
