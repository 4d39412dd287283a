package e2e

import (
	"net"
	"syscall"
	"testing"

	"github.com/gofiber/fiber/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/valkey-io/valkey-go"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

// The clients have several connections to the old master, which stays up.
func TestRedisFailsOverBehindOneName(t *testing.T) {
	t.Parallel()
	demote := func(t *testing.T, old *testserver.Redis) {
		host, port, _ := net.SplitHostPort(testserver.FreeAddr(t))
		old.Do("replicaof", host, port)
	}
	freeze := func(t *testing.T, old *testserver.Redis) { signal(t, old, syscall.SIGSTOP) }
	goRedis := func(t *testing.T, addr string) fiber.Storage {
		store := testserver.StorageOf(t, redis.NewClient(&redis.Options{Addr: addr, PoolSize: 20}))
		fillPool(t, store)
		return store
	}
	for name, c := range map[string]struct {
		fail func(*testing.T, *testserver.Redis)
		open func(t *testing.T, addr string) fiber.Storage
	}{
		"go-redis": {demote, goRedis}, "go-redis, silent": {freeze, goRedis},
		"rueidis": {demote, func(t *testing.T, addr string) fiber.Storage {
			return closedWithTest[rueidis.Client](t)(rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}, PipelineMultiplex: 2}))
		}},
		"valkey": {demote, func(t *testing.T, addr string) fiber.Storage {
			return closedWithTest[valkey.Client](t)(valkey.NewClient(valkey.ClientOption{InitAddress: []string{addr}, PipelineMultiplex: 2}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, promoted := testserver.StartRedis(t), testserver.StartRedis(t)
			proxy := testserver.StartProxy(t, old.Addr, 0)
			l := newLimiter(t, limiter.Config{Name: "api", Max: 10_000, Storage: c.open(t, proxy.Addr)})
			for range 30 {
				wantExact(t, 1, 1, always(l, "k"))
			}
			defer signal(t, old, syscall.SIGCONT) // go-redis cannot close while it waits for a reply
			c.fail(t, old)
			proxy.Retarget(promoted.Addr)
			if !countsAgain(t, l, "k") {
				t.Fatalf("want counting back within %v", recovery)
			}
			for range 30 {
				wantExact(t, 1, 1, always(l, "k"))
			}
		})
	}
}

func closedWithTest[Client interface{ Close() }](t *testing.T) func(Client, error) fiber.Storage {
	return func(client Client, err error) fiber.Storage {
		testserver.Must(t, err)
		t.Cleanup(client.Close)
		return clientDriver[Client]{client: client}
	}
}

// The ACLs stand in for a server that refuses a script's undeclared keys.
func TestNoResendWithoutAReceipt(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string][]any{"Unreadable": {"%W~*"}, "Unwritable": {"%R~*"}, "Neither": nil} {
		t.Run(name, func(t *testing.T) {
			server := testserver.StartRedis(t)
			server.Do(append([]any{"acl", "setuser", "default", "resetkeys", "~rl1_[0-9a-z]*"}, keys...)...)
			proxy := testserver.StartProxy(t, server.Addr, 0)
			l := newLimiter(t, limiter.Config{Name: "api", Max: 10, Storage: testserver.Storage(t, proxy.Addr), StorageTimeout: patient})
			wantExact(t, 1, 1, always(l, "k"))
			for left := 8; left > 6; left-- { // the first loss turns receipts on
				testserver.Eventually(t, patient, "all to be quiet", proxy.Idle)
				proxy.LoseReply.Store(true)
				burst(t, 1, always(l, "k"))
				wantLeft(t, l, "k", left)
			}
		})
	}
}
