package storage

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// A call that has been out for longer than slowCall does not hold up the
	// next, so a distant Redis is not paid for twice.
	slowCall = time.Millisecond
	// maxSenders bounds the calls that wait for an answer. maxStuck bounds them
	// together with those past the timeout, which go-redis does not give up.
	maxSenders = 8
	maxStuck   = 32
)

func newRedis(client redis.UniversalClient, timeout time.Duration) Counter {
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

func (s *sharded) Apply(ctx context.Context, key string, op Op) (Result, error) {
	node := s.Node(key)
	b, ok := s.batchers.Load(node)
	if !ok {
		b, _ = s.batchers.LoadOrStore(node, newBatcher(s.client, s.timeout))
	}
	return b.(*batcher).Apply(ctx, key, op)
}

// batcher sends the operations that are waiting anyway together. It has no
// timer to fill a batch: an operation that finds no call under way goes at once.
type batcher struct {
	script  *script
	timeout time.Duration

	mu       sync.Mutex
	waiting  *batch
	senders  int
	lastSend time.Time
}

type batch struct {
	entries []entry
	latest  map[string]int // the last entry for each key, once there are two

	ctx      context.Context // ends with the answer or the timeout
	cancel   context.CancelFunc
	answered atomic.Bool
}

// entry is one operation, repeated for each request that was merged into it.
type entry struct {
	key   string
	op    Op
	times int64

	found State
	err   error
}

func newBatcher(client redis.UniversalClient, timeout time.Duration) *batcher {
	return &batcher{script: newScript(client), timeout: timeout}
}

func (c *batcher) Apply(ctx context.Context, key string, op Op) (Result, error) {
	c.mu.Lock()
	if c.waiting == nil || c.waiting.ctx.Err() != nil {
		c.waiting = new(batch)
		c.waiting.ctx, c.waiting.cancel = context.WithTimeout(context.Background(), c.timeout)
	}
	b := c.waiting
	i, ahead := b.add(key, op)
	if c.needsSender() {
		c.senders++
		c.lastSend = time.Now()
		go c.send()
	}
	c.mu.Unlock()

	if ctx.Done() == nil {
		<-b.ctx.Done()
	} else {
		select {
		case <-b.ctx.Done():
		case <-ctx.Done():
			return Result{}, ctx.Err()
		}
	}
	if !b.answered.Load() {
		return Result{}, errTimeout
	}
	return b.entries[i].result(ahead)
}

func (c *batcher) needsSender() bool {
	if c.senders == 0 {
		return true
	}
	out := time.Since(c.lastSend)
	return c.senders < maxSenders && out > slowCall || c.senders < maxStuck && out > c.timeout
}

func (c *batcher) send() {
	for {
		c.mu.Lock()
		b := c.waiting
		c.waiting = nil
		if b == nil {
			c.senders--
			c.mu.Unlock()
			return
		}
		c.lastSend = time.Now()
		c.mu.Unlock()

		if b.ctx.Err() == nil {
			c.script.run(b.ctx, b.entries)
			b.answered.Store(true)
		}
		b.cancel()
	}
}

// add returns op's entry, and how many requests are ahead of it there.
func (b *batch) add(key string, op Op) (index int, ahead int64) {
	if len(b.entries) > 0 {
		if b.latest == nil {
			b.latest = map[string]int{b.entries[0].key: 0}
		}
		if i, ok := b.latest[key]; ok && op.Kind == Take && b.entries[i].op == op {
			b.entries[i].times++
			return i, b.entries[i].times - 1
		}
		b.latest[key] = len(b.entries)
	}
	b.entries = append(b.entries, entry{key: key, op: op, times: 1})
	return len(b.entries) - 1, 0
}

// result repeats the script's decision for one of the entry's requests.
func (e *entry) result(ahead int64) (Result, error) {
	if e.err != nil {
		return Result{}, e.err
	}
	state, res := Apply(e.found, e.op)
	if ahead > 0 && res.Allowed && e.op.Cost > 0 {
		room := res.Remaining - max(e.op.Max-maxCount, 0)
		state.Count += min(ahead-1, room/e.op.Cost) * e.op.Cost
		_, res = Apply(state, e.op)
	}
	return res, nil
}
