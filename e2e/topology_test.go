package e2e

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/sqlite3/v2"
	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testcounter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/backend"
	"github.com/limiter/limiter/storage/storagetest"
)

func open(t *testing.T, url string) fiber.Storage {
	store, err := backend.Open(url)
	testserver.Must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// watched notes the key that was last used.
type watched struct {
	storage.Counter
	key *atomic.Pointer[string]
}

func (w watched) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	w.key.Store(&key)
	return w.Counter.Apply(ctx, key, op)
}

func TestClusterWhileSlotsMove(t *testing.T) {
	nodes, addrs := testserver.StartCluster(t, 3)
	var busyKey atomic.Pointer[string]
	var instances []storage.Counter
	for _, url := range []string{"?cluster=true", "?addr=" + addrs[1]} {
		instances = append(instances, watched{testcounter.On(open(t, "redis://"+addrs[0]+url)), &busyKey})
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		storagetest.Run(t, instances...)
	}()
	defer func() { <-done }()

	moved := map[int]bool{}
	for {
		select {
		case <-done:
			if len(moved) < 3 {
				t.Errorf("only %d slots moved, want at least 3", len(moved))
			}
			return
		case <-time.After(5 * time.Millisecond):
		}
		key := busyKey.Load()
		if key == nil {
			continue
		}
		slot := int(nodes[0].Client.ClusterKeySlot(t.Context(), *key).Val())
		if owner := ((slot+1)*3 - 1) / testserver.ClusterSlots; !moved[slot] {
			moved[slot] = true
			moveSlot(t, slot, nodes[owner], nodes[(owner+1)%3], nodes[(owner+2)%3])
		}
	}
}

func moveSlot(t *testing.T, slot int, from, to, third *testserver.Redis) {
	toID := to.Do("cluster", "myid")
	to.Do("cluster", "setslot", slot, "importing", from.Do("cluster", "myid"))
	from.Do("cluster", "setslot", slot, "migrating", toID)
	for _, key := range from.Client.ClusterGetKeysInSlot(t.Context(), slot, 1000).Val() {
		from.Do("migrate", "127.0.0.1", to.Port, key, 0, 5000)
	}
	time.Sleep(5 * time.Millisecond) // of ASK redirections
	for _, node := range []*testserver.Redis{to, from, third} {
		node.Do("cluster", "setslot", slot, "node", toID)
	}
}

func TestOneClusterNodeHangs(t *testing.T) {
	nodes, addrs := testserver.StartCluster(t, 3)
	events := new(health)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})
	url := instance(t, limiter.Config{Max: 1000, Storage: testserver.StorageOf(t, client), Observer: events})
	var urls []string
	for range 300 {
		urls = append(urls, url+freshKey())
	}
	wantAdmitted(t, keepAlive, 300, 300, urls...)
	lost := len(nodes[0].Keys())

	signal(t, nodes[0], syscall.SIGSTOP)
	flood(t, keepAlive, 300, urls...)
	waited := events.waited.Load()
	if bodies := wantAdmitted(t, keepAlive, 300, 300, urls...); bodies["local"] != lost || events.waited.Load()-waited != int64(300-lost) {
		t.Errorf("%d keys are on the frozen node; counted %v, and %d asked the store; want only that node's keys to be local, and only the others to ask", lost, bodies, events.waited.Load()-waited)
	}
	signal(t, nodes[0], syscall.SIGCONT)
	testserver.Eventually(t, 3*time.Second, "the node to be used again", func() bool {
		fetch(t, keepAlive, urls[0])
		return events.back.Load() == 1
	})
	if bodies := wantAdmitted(t, keepAlive, 300, 300, urls...); bodies["local"] != 0 || events.lost.Load() != 1 {
		t.Errorf("counted %v, after %d outages; want none local, and one outage", bodies, events.lost.Load())
	}
}

// A plain client on a clustered service gets CROSSSLOT for a batch.
func TestPlainClientOnACluster(t *testing.T) {
	nodes, addrs := testserver.StartCluster(t, 1)
	storagetest.Run(t, testcounter.On(open(t, "redis://"+addrs[0])))
	if stats := nodes[0].Do("info", "errorstats"); !strings.Contains(stats, "CROSSSLOT") {
		t.Errorf("want a batch to have met CROSSSLOT, got %s", stats)
	}
}

func TestRing(t *testing.T) {
	shards := []*testserver.Redis{testserver.StartRedis(t), testserver.StartRedis(t)}
	var instances []storage.Counter
	for range 2 {
		ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": shards[0].Addr, "b": shards[1].Addr}})
		instances = append(instances, testcounter.On(testserver.StorageOf(t, ring)))
	}
	storagetest.Run(t, instances...)
	if shards[0].ScriptCalls() == 0 || shards[1].ScriptCalls() == 0 {
		t.Error("a shard was not used, want script calls on both")
	}
}

func TestSentinelFailover(t *testing.T) {
	master := testserver.StartRedis(t, "--repl-diskless-sync-delay", "0")
	replica := testserver.StartRedis(t, "--replicaof", "127.0.0.1", master.Port)
	testserver.Eventually(t, patient, "replication", func() bool {
		return strings.Contains(replica.Do("info", "replication"), "master_link_status:up")
	})
	sentinel := startSentinel(t, master, "sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 2000\n")
	testserver.Eventually(t, patient, "Sentinel to find the replica", func() bool {
		return strings.Contains(sentinel.Do("info", "sentinel"), "slaves=1")
	})
	url := "redis://" + sentinel.Addr + "?master_name=main"
	counter := testcounter.On(open(t, url))
	app := instance(t, limiter.Config{Max: 100, Storage: open(t, url)})

	t.Run("Before", func(t *testing.T) { storagetest.Run(t, counter) })
	wantAdmitted(t, keepAlive, 60, 60, app+"/kept")
	master.Do("set", "marker", "replicated")
	testserver.Eventually(t, patient, "the replica to catch up", func() bool { return replica.Client.Get(t.Context(), "marker").Err() == nil })

	_, stop := traffic(t, app)
	master.Kill()
	testserver.Eventually(t, patient, "the failover", func() bool { return strings.Contains(sentinel.Do("info", "sentinel"), replica.Addr) })
	waitFor(t, 3*time.Second, "shared", app)
	stop()
	if bodies := wantAdmitted(t, keepAlive, 60, 40, app+"/kept"); bodies["local"] != 0 {
		t.Errorf("counted: %v, want none local", bodies)
	}
	t.Run("After", func(t *testing.T) { storagetest.Run(t, counter) })
}

func TestSQLite(t *testing.T) {
	store := sqlite3.New(sqlite3.Config{Database: filepath.Join(t.TempDir(), "limits.db") + "?_journal_mode=WAL"})
	defer store.Close()
	storagetest.Run(t, testcounter.On(store), testcounter.On(store))
}
