package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/testserver"
)

// deployment is one way to run Redis.
type deployment struct {
	url     string
	servers []*testserver.Redis // those that hold keys
	options redis.UniversalOptions
}

var deployments = map[string]func(*testing.T) *deployment{
	"Plain": func(t *testing.T) *deployment {
		r := testserver.StartRedis(t)
		return &deployment{"redis://" + r.Addr, []*testserver.Redis{r}, redis.UniversalOptions{Addrs: []string{r.Addr}}}
	},
	"TLS": func(t *testing.T) *deployment {
		r, addr, config := testserver.StartRedisWithTLS(t)
		return &deployment{"rediss://" + addr + "?skip_verify=true", []*testserver.Redis{r}, redis.UniversalOptions{Addrs: []string{addr}, TLSConfig: config}}
	},
	"Cluster": func(t *testing.T) *deployment {
		nodes, addrs := testserver.StartCluster(t, 3)
		return &deployment{"redis://" + addrs[0] + "?cluster=true", nodes, redis.UniversalOptions{Addrs: addrs}}
	},
	"Sentinel": func(t *testing.T) *deployment {
		master := testserver.StartRedis(t)
		sentinel := startSentinel(t, master, "")
		return &deployment{"redis://" + sentinel.Addr + "?master_name=main", []*testserver.Redis{master}, redis.UniversalOptions{Addrs: []string{sentinel.Addr}, MasterName: "main"}}
	},
}

func startSentinel(t *testing.T, master *testserver.Redis, settings string) *testserver.Redis {
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	testserver.Must(t, os.WriteFile(config, fmt.Appendf(nil, "sentinel monitor main 127.0.0.1 %s 1\n%s", master.Port, settings), 0o600))
	return testserver.StartRedis(t, config, "--sentinel")
}

// onEveryDeployment runs a test that mostly waits on all of them at once.
func onEveryDeployment(t *testing.T, test func(*testing.T, *deployment)) {
	t.Parallel()
	for name, start := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// connect returns a driver with a client of its own, at default settings.
func (d *deployment) connect(t *testing.T) fiber.Storage {
	options := d.options
	return testserver.StorageOf(t, redis.NewUniversalClient(&options))
}

// connectFrom is connect for an app whose round trips take delay.
func (d *deployment) connectFrom(t *testing.T, delay time.Duration) fiber.Storage {
	var proxies sync.Map
	options := d.options
	options.Dialer = func(_ context.Context, network, addr string) (net.Conn, error) {
		proxy, _ := proxies.LoadOrStore(addr, sync.OnceValue(func() string { return testserver.StartProxy(t, addr, delay).Addr }))
		if options.TLSConfig != nil {
			return tls.Dial(network, proxy.(func() string)(), options.TLSConfig)
		}
		return net.Dial(network, proxy.(func() string)())
	}
	return testserver.StorageOf(t, redis.NewUniversalClient(&options))
}

func (d *deployment) freeze(t *testing.T) (thaw func()) {
	send := func(sig syscall.Signal) {
		for _, server := range d.servers {
			signal(t, server, sig)
		}
	}
	send(syscall.SIGSTOP)
	return func() { send(syscall.SIGCONT) }
}

func (d *deployment) kill(*testing.T) (restart func()) {
	for _, server := range d.servers {
		server.Kill()
	}
	return func() {
		for _, server := range d.servers {
			server.Restart()
		}
	}
}
