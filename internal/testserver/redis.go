package testserver

import (
	"context"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"time"

	fiberredis "github.com/gofiber/storage/redis/v3"
	"github.com/redis/go-redis/v9"
)

// Redis is a redis-server that keeps nothing on disk.
type Redis struct {
	*Process
	Addr, Port string
	Client     *redis.Client // for the test's own commands

	t    T
	args []string
}

// StartRedis starts a server with the given further arguments.
func StartRedis(t T, args ...string) *Redis {
	t.Helper()
	r := &Redis{Addr: FreeAddr(t), t: t}
	_, r.Port, _ = net.SplitHostPort(r.Addr)
	r.args = append(args, "--bind", "127.0.0.1", "--port", r.Port, "--save", "", "--dir", t.TempDir())
	r.Restart()
	r.Client = redis.NewClient(&redis.Options{Addr: r.Addr})
	t.Cleanup(func() { _ = r.Client.Close() })
	return r
}

// Restart starts a killed server again, empty, on the same port.
func (r *Redis) Restart() {
	r.t.Helper()
	r.Process = Start(r.t, exec.Command(Program(r.t, "redis-server"), r.args...), r.Addr)
}

// Do runs a command that must succeed, and returns a reply that is text.
func (r *Redis) Do(args ...any) string {
	r.t.Helper()
	cmd := r.Client.Do(context.Background(), args...)
	Must(r.t, cmd.Err())
	text, _ := cmd.Text()
	return text
}

// Keys returns every key.
func (r *Redis) Keys() []string {
	r.t.Helper()
	keys, err := r.Client.Keys(context.Background(), "*").Result()
	Must(r.t, err)
	return keys
}

// ScriptCalls returns how many scripts the server has been asked to run.
func (r *Redis) ScriptCalls() (total int) {
	r.t.Helper()
	for line := range strings.Lines(r.Do("info", "commandstats")) {
		if strings.HasPrefix(line, "cmdstat_eval") {
			_, rest, _ := strings.Cut(line, "calls=")
			calls, _, _ := strings.Cut(rest, ",")
			n, _ := strconv.Atoi(calls)
			total += n
		}
	}
	return total
}

// Storage returns gofiber's driver over a new client with default settings.
func Storage(t T, addr string) *fiberredis.Storage {
	return StorageOf(t, redis.NewClient(&redis.Options{Addr: addr}))
}

// StorageOf returns gofiber's driver over client, closed with the test.
func StorageOf(t T, client redis.UniversalClient) *fiberredis.Storage {
	t.Cleanup(func() { _ = client.Close() })
	return fiberredis.NewFromConnection(client)
}

// ClusterSlots is the number of hash slots in a cluster.
const ClusterSlots = 16384

// StartCluster starts n masters, which hold equal runs of slots in order.
func StartCluster(t T, n int) (nodes []*Redis, addrs []string) {
	t.Helper()
	for i := range n {
		_, bus, _ := net.SplitHostPort(FreeAddr(t))
		node := StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
		node.Do("cluster", "set-config-epoch", i+1)
		node.Do("cluster", "addslotsrange", i*ClusterSlots/n, (i+1)*ClusterSlots/n-1)
		for _, other := range nodes {
			other.Do("cluster", "meet", "127.0.0.1", node.Port, bus)
		}
		nodes, addrs = append(nodes, node), append(addrs, node.Addr)
	}
	for _, node := range nodes {
		Eventually(t, 30*time.Second, "the cluster to form", func() bool {
			return strings.Contains(node.Do("cluster", "info"), "cluster_state:ok")
		})
	}
	return nodes, addrs
}
