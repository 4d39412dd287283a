package stores

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/storage"
)

func newRedis(client redis.UniversalClient, timeout time.Duration) storage.Counter {
	switch c := client.(type) {
	case *redis.ClusterClient:
		// With a live context the lookup could wait for the network.
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		return &sharded{client: c, timeout: timeout, locate: func(key string) (*redis.Client, error) {
			return c.MasterForKey(ended, key)
		}}
	case *redis.Ring:
		return &sharded{client: c, timeout: timeout, locate: c.GetShardClientForKey}
	}
	return newBatcher(client, timeout)
}

// sharded has a batcher for each server of a cluster or Ring, so that one
// that hangs does not hold up the keys of the others.
type sharded struct {
	client   redis.UniversalClient
	timeout  time.Duration
	locate   func(key string) (*redis.Client, error)
	batchers sync.Map // by Node
}

// Node names the server that holds key, if that is known.
func (s *sharded) Node(key string) string {
	node, err := s.locate(key)
	if err != nil {
		return ""
	}
	return node.Options().Addr
}

func (s *sharded) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	node := s.Node(key)
	b, ok := s.batchers.Load(node)
	if !ok {
		b, _ = s.batchers.LoadOrStore(node, newBatcher(s.client, s.timeout))
	}
	return b.(*batcher).Apply(ctx, key, op)
}
