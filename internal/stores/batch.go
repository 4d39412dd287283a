package stores

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/storage"
)

// How many batches may wait for an answer. One is cheapest when Redis is near.
// A second, of many keys, lets Redis work while we do. More spare requests a
// second round trip when Redis is far. The rest get past calls that have timed
// out, which go-redis does not give up.
const (
	manyKeys   = 24
	far        = 500 * time.Microsecond
	maxSenders = 8
	maxStuck   = 32
)

// batcher sends the operations that are waiting anyway together. It has no
// timer to fill a batch, and no goroutine while idle.
type batcher struct {
	client  redis.UniversalClient
	bounded func() *redis.Client // a plain client's view that gives up at our timeout
	script  script
	timeout time.Duration

	mu        sync.Mutex
	waiting   *batch
	senders   int
	starting  bool // a new sender has yet to take the waiting batch
	quiet     bool // the last batch was one request, and was answered
	lastSend  time.Time
	roundTrip time.Duration
	lone      context.Context
	loneAt    time.Time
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
	key    string
	op     storage.Op
	times  int64
	recurs bool // a later entry has this key

	found storage.State
	err   error
}

func newBatcher(client redis.UniversalClient, timeout time.Duration) *batcher {
	c := &batcher{client: client, script: script{now: time.Now}, timeout: timeout}
	if plain, ok := client.(*redis.Client); ok {
		c.bounded = sync.OnceValue(func() *redis.Client { return plain.WithTimeout(timeout) })
	} else {
		c.script.oneKey.Store(true)
	}
	return c
}

func (c *batcher) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	c.mu.Lock()
	if c.quiet && c.senders == 0 && c.bounded != nil && ctx.Done() == nil {
		return c.sendAlone(key, op)
	}
	if c.waiting == nil || c.waiting.ctx.Err() != nil {
		c.waiting = new(batch)
		c.waiting.ctx, c.waiting.cancel = context.WithTimeout(context.Background(), c.timeout)
	}
	b := c.waiting
	i, ahead := b.add(key, op)
	c.startSender()
	c.mu.Unlock()

	if ctx.Done() == nil {
		<-b.ctx.Done()
	} else {
		select {
		case <-b.ctx.Done():
		case <-ctx.Done():
			return storage.Result{}, ctx.Err()
		}
	}
	if !b.answered.Load() {
		return storage.Result{}, errTimeout
	}
	return b.entries[i].result(ahead)
}

// sendAlone sends from the caller's own goroutine, and releases the lock. To wake
// a sender, or to set a timer, would cost a lone caller half a round trip; so
// those of the same moment also share one deadline.
func (c *batcher) sendAlone(key string, op storage.Op) (storage.Result, error) {
	c.senders++
	if c.lastSend = time.Now(); c.lastSend.Sub(c.loneAt) > c.timeout/16 {
		var cancel context.CancelFunc
		c.lone, cancel = context.WithTimeout(context.Background(), c.timeout)
		_ = cancel // it ends by itself
		c.loneAt = c.lastSend
	}
	ctx, start := c.lone, c.lastSend
	c.mu.Unlock()

	entries := []entry{{key: key, op: op, times: 1}}
	c.script.run(ctx, c.bounded(), entries)

	c.mu.Lock()
	c.senders--
	c.answeredAfter(time.Since(start))
	c.quiet = c.quiet && entries[0].err == nil
	c.startSender()
	c.mu.Unlock()
	return entries[0].result(0)
}

func (c *batcher) startSender() {
	if c.waiting != nil && !c.starting && c.senders < c.allowedSenders() {
		c.senders++
		c.starting = true
		go c.send(c.senders > 1)
	}
}

func (c *batcher) allowedSenders() int {
	switch silence := time.Since(c.lastSend); {
	case silence > c.timeout:
		return maxStuck
	case silence > 4*far || c.roundTrip > far:
		return maxSenders
	case len(c.waiting.entries) >= manyKeys:
		return 2
	}
	return 1
}

// answeredAfter follows the quickest recent round trip: a slower one may only
// have waited for a core.
func (c *batcher) answeredAfter(took time.Duration) {
	c.roundTrip = min(took, c.roundTrip+took/8)
}

// send yields where requests are about to arrive, so that they share a batch:
// in a burst, and after it has woken the last batch's callers.
func (c *batcher) send(burst bool) {
	if burst {
		runtime.Gosched()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.starting = false
	for c.waiting != nil && !c.starting {
		b, start := c.waiting, time.Now()
		c.waiting, c.lastSend = nil, start
		c.mu.Unlock()
		if b.ctx.Err() == nil {
			c.script.run(b.ctx, c.client, b.entries)
			b.answered.Store(true)
		}
		took := time.Since(start)
		b.cancel()
		runtime.Gosched()
		c.mu.Lock()
		c.answeredAfter(took)
		c.quiet = b.answered.Load() && len(b.entries) == 1 && b.entries[0].times == 1 && b.entries[0].err == nil
	}
	c.senders--
}

// add returns op's entry, and how many requests are ahead of it there.
func (b *batch) add(key string, op storage.Op) (index int, ahead int64) {
	if len(b.entries) > 0 {
		if b.latest == nil {
			b.latest = map[string]int{b.entries[0].key: 0}
		}
		if i, ok := b.latest[key]; ok {
			e := &b.entries[i]
			if op.Kind == storage.Take && e.op == op {
				e.times++
				return i, e.times - 1
			}
			e.recurs = true
		}
		b.latest[key] = len(b.entries)
	}
	b.entries = append(b.entries, entry{key: key, op: op, times: 1})
	return len(b.entries) - 1, 0
}

// result repeats the script's decision for one of the entry's requests.
func (e *entry) result(ahead int64) (storage.Result, error) {
	if e.err != nil {
		return storage.Result{}, e.err
	}
	state, res := storage.Apply(e.found, e.op)
	if ahead > 0 && res.Allowed && e.op.Cost > 0 {
		room := res.Remaining - max(e.op.Max-format.MaxCount, 0)
		state.Count += min(ahead-1, room/e.op.Cost) * e.op.Cost
		_, res = storage.Apply(state, e.op)
	}
	return res, nil
}
