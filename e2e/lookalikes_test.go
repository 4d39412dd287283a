package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/mockstorage"
	"github.com/redis/rueidis"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testcounter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage/storagetest"
)

func TestMiniredis(t *testing.T) {
	server := miniredis.RunT(t)
	storagetest.Run(t, testcounter.On(testserver.Storage(t, server.Addr())), testcounter.On(testserver.Storage(t, server.Addr())))

	server.SetTime(time.Now().Add(-time.Hour)) // so the script reports a shift below zero
	counter := testcounter.On(testserver.Storage(t, server.Addr()))
	take(t, counter, "k", 4)
	take(t, counter, "k", 3)
}

func TestMockStorage(t *testing.T) {
	storagetest.Run(t, testcounter.On(mockstorage.New()))
}

func TestShardingProxies(t *testing.T) {
	for name, refusal := range map[string]string{"Silent": "", "SameSlot": "ERR keys must be in same slot", "CrossSlot": "CROSSSLOT Keys in request don't hash to the same slot"} {
		t.Run(name, func(t *testing.T) {
			shards := []*testserver.Redis{testserver.StartRedis(t), testserver.StartRedis(t)}
			proxy := testserver.StartShardingProxy(t, refusal, shards[0].Addr, shards[1].Addr)
			var instances []*limiter.Limiter
			for range 3 {
				instances = append(instances, newLimiter(t, limiter.Config{Name: "api", Storage: testserver.Storage(t, proxy), StorageTimeout: patient}))
			}
			wantExact(t, 1200, 500, spread(instances, 100))
		})
	}
}

func TestRueidisNeverCountsACallTwice(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	open := func(t *testing.T, options rueidis.ClientOption) fiber.Storage {
		options.ForceSingleClient, options.PipelineMultiplex = true, -1
		options.Dialer.KeepAlive = time.Hour // lest a ping's reply be the one lost
		store, err := openRueidis(options)
		testserver.Must(t, err)
		t.Cleanup(func() { _ = store.Close() })
		return store
	}
	t.Run("LostReply", func(t *testing.T) {
		proxy := testserver.StartProxy(t, server.Addr, 0)
		l := newLimiter(t, limiter.Config{Name: "lost", Storage: open(t, rueidis.ClientOption{InitAddress: []string{proxy.Addr}})})
		wantExact(t, 1, 1, always(l, "k"))
		testserver.Eventually(t, patient, "the search for old keys to end, lest its reply be the one lost", func() bool {
			return strings.Contains(server.Do("info", "commandstats"), "cmdstat_scan") && proxy.Idle()
		})
		proxy.LoseReply.Store(true)
		if _, degraded := burst(t, 1, always(l, "k")); degraded != 1 {
			t.Error("the call was sent again, want it to fall back")
		}
		wantLeft(t, l, "k", 3)
	})
	t.Run("ConnLifetime", func(t *testing.T) {
		store := open(t, rueidis.ClientOption{InitAddress: []string{server.Addr}, ConnLifetime: time.Hour})
		wantExact(t, 1, 1, always(newLimiter(t, limiter.Config{Name: "lifetime", KeyPrefix: "life:", Storage: store}), "k"))
		if receipts := server.Client.Keys(t.Context(), "life:*{*").Val(); len(receipts) == 0 {
			t.Error("got no receipt, want one from a client that resends")
		}
	})
}

func TestOneFrozenNodeBehindRueidis(t *testing.T) {
	t.Parallel()
	nodes, addrs := testserver.StartCluster(t, 3)
	cfg := store{"rueidis", strings.Join(addrs, ",")}.open(t)
	cfg.Name, cfg.Max = "api", 1000
	l := newLimiter(t, cfg)
	everyKey := spread([]*limiter.Limiter{l}, 90)
	for range 3 { // in which it learns the slots
		wantExact(t, 90, 90, everyKey)
	}
	keysOfNode := nodes[0].Client.DBSize(t.Context()).Val()

	signal(t, nodes[0], syscall.SIGSTOP)
	defer signal(t, nodes[0], syscall.SIGCONT)
	for range 3 {
		if _, degraded := burst(t, 90, everyKey); degraded != keysOfNode {
			t.Errorf("%d keys fell back, want the frozen node's %d", degraded, keysOfNode)
		}
	}
}
