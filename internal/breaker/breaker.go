// Package breaker stops requests from waiting for a store that is down.
package breaker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/storage"
)

const (
	tripAfter  = 3 // failures with no success between them
	probeEvery = 500 * time.Millisecond
	excuseFor  = 10 * time.Second
	maxExcused = 1024
)

// ErrDown answers a call that was not sent.
var ErrDown = errors.New("the store is down")

// Breaker is a Counter that fails at once while the Counter behind it is down.
// Each server of a Redis cluster or Ring is judged by itself.
type Breaker struct {
	counter storage.Counter
	nodeOf  func(key string) string
	changed func(error)

	troubled atomic.Bool // failing or excused is not empty
	mu       sync.Mutex
	failing  map[string]*node
	down     int
	// excused keys failed while the store worked. For a while their failures
	// say nothing about the rest.
	excused      map[string]bool
	excusedUntil time.Time
}

type node struct {
	failed  []string // the keys, up to tripAfter
	probes  int
	probing bool
	probeAt time.Time
}

// New wraps counter, whose calls must end by themselves. changed is called
// with the error when the store goes down, and with nil when it is back.
func New(counter storage.Counter, changed func(error)) *Breaker {
	b := &Breaker{counter: counter, changed: changed, failing: map[string]*node{}, excused: map[string]bool{}}
	b.nodeOf = func(string) string { return "" }
	if sharded, ok := counter.(interface{ Node(key string) string }); ok {
		b.nodeOf = sharded.Node
	}
	return b
}

// Apply implements storage.Counter.
func (b *Breaker) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	if b.troubled.Load() && b.isDown(key) {
		return storage.Result{}, ErrDown
	}
	res, err := b.counter.Apply(ctx, key, op)
	switch {
	case err == nil:
		if b.troubled.Load() {
			b.succeeded(key)
		}
	case ctx.Err() == nil && !errors.Is(err, storage.ErrForeignValue) && !errors.Is(err, errors.ErrUnsupported):
		b.failed(key, err)
	}
	return res, err
}

func (n *node) isDown() bool { return n != nil && len(n.failed) == tripAfter }

func (b *Breaker) isDown(key string) bool {
	name := b.nodeOf(key)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.startProbes()
	return b.failing[name].isDown()
}

func (b *Breaker) succeeded(key string) {
	name := b.nodeOf(key)
	b.mu.Lock()
	defer b.mu.Unlock()
	// Only a probe ends an outage: a read-only Redis can still refuse a request.
	if !b.failing[name].isDown() {
		delete(b.failing, name)
	}
	delete(b.excused, key)
	if time.Now().After(b.excusedUntil) {
		clear(b.excused)
	}
	b.troubled.Store(len(b.failing)+len(b.excused) > 0)
}

func (b *Breaker) failed(key string, err error) {
	name := b.nodeOf(key)
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.failing[name]
	if n.isDown() || b.excused[key] && time.Now().Before(b.excusedUntil) {
		return
	}
	if n == nil {
		n = new(node)
		b.failing[name] = n
		b.troubled.Store(true)
	}
	if n.failed = append(n.failed, key); n.isDown() {
		if b.down++; b.down == 1 {
			b.changed(err)
		}
		b.startProbes()
	}
}

// startProbes covers every node: after a failover no request is routed to the old one.
func (b *Breaker) startProbes() {
	for name, n := range b.failing {
		if n.isDown() && !n.probing && !time.Now().Before(n.probeAt) {
			n.probing, n.probeAt = true, time.Now().Add(probeEvery)
			n.probes++
			go b.probe(name, n, n.probes)
		}
	}
}

// probe writes, because a full or read-only Redis still answers reads.
func (b *Breaker) probe(name string, n *node, attempt int) {
	op := storage.Op{Kind: storage.Take, Max: math.MaxInt64, Cost: 1, Window: 1000, Now: time.Now().UnixMilli()}
	_, err := b.counter.Apply(context.Background(), b.probeKey(n.failed[0], attempt), op)
	b.mu.Lock()
	defer b.mu.Unlock()
	if n.probing = false; err != nil {
		return
	}
	if attempt == 1 && len(b.excused) < maxExcused {
		for _, key := range n.failed {
			b.excused[key], b.excusedUntil = true, time.Now().Add(excuseFor)
		}
	}
	delete(b.failing, name)
	if b.down--; b.down == 0 {
		b.changed(nil)
	}
}

// probeKey returns a key on the same node as failed. Attempts take turns among
// a few, so that one call that never returns does not block the rest.
func (b *Breaker) probeKey(failed string, attempt int) (key string) {
	name := b.nodeOf(failed)
	for i := range 1000 {
		if key = fmt.Sprintf("rl1_%032x", attempt%8+i); b.nodeOf(key) == name {
			break
		}
	}
	return key
}
