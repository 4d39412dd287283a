// Package redisstore counts in Redis with one script. It is the only package
// that imports go-redis.
package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/stores/batch"
)

// mostCalls is how many script calls, or pipelines of them, one server gets at once.
const mostCalls = 8

// ClientOf returns the go-redis client of a gofiber/storage driver that has one.
func ClientOf(store any) (redis.UniversalClient, bool) {
	switch s := store.(type) {
	case interface{ Conn() redis.UniversalClient }:
		return s.Conn(), true
	case interface{ Conn() *redis.Client }: // the driver's version 1
		return s.Conn(), true
	}
	return nil, false
}

// Driver counts through client. Each server of a cluster or Ring gets batches
// of its own, so that one that hangs does not hold up the keys of the others.
func Driver(client redis.UniversalClient) batch.Driver {
	s := newScript()
	driver := batch.Driver{Calls: mostCalls, Joins: true, Run: func(b *batch.Batch) { s.run(b, goRedis{client}) }}
	driver.HasOldKeys = func(ctx context.Context) (bool, error) { return hasOldKeys(ctx, client) }
	var secure *tls.Config
	switch c := client.(type) {
	case *redis.Client:
		secure = c.Options().TLSConfig
		driver.Run = func(b *batch.Batch) {
			if !s.loaded.Load() && c.PoolStats().TotalConns == 0 {
				go noteFirstDial(b, c)
			}
			s.run(b, goRedis{c})
		}
		driver.Reconnect = func(key string, cause error) { dropIdle(c, key, cause) }
		if viewsKeepHooks() {
			views := &views{client: c}
			driver.RunAlone = func(b *batch.Batch) { s.run(b, goRedis{views.within(b.Timeout())}) }
		}
	case *redis.ClusterClient:
		secure = c.Options().TLSConfig
		s.sharding.clustered, driver.Joins = true, false
		ended, cancel := context.WithCancel(context.Background())
		cancel() // with a live context the lookup could wait for the network
		driver.Server = func(key string) string { return addressOf(c.MasterForKey(ended, key)) }
		driver.Run = func(b *batch.Batch) { runOnCluster(s, b, c) }
	case *redis.Ring:
		secure = c.Options().TLSConfig
		s.sharding.clustered, driver.Joins = true, false
		driver.Server = func(key string) string { return addressOf(c.GetShardClientForKey(key)) }
	}
	if secure != nil {
		s.alwaysUseReceipts()
	}
	return driver
}

func addressOf(server *redis.Client, err error) string {
	if err != nil {
		return ""
	}
	return server.Options().Addr
}

func runOnCluster(s *script, b *batch.Batch, cluster *redis.ClusterClient) {
	if b.Server() == "" { // the client has yet to learn the slots
		if _, err := cluster.MasterForKey(b.Context(), b.Key()); err != nil {
			b.Fail(err)
			return
		}
		b.Progress()
	}
	if !s.run(b, goRedis{cluster}) {
		cluster.ReloadState(b.Context()) // a replica may have taken over
	}
}

// noteFirstDial times a client's first dial apart from its handshake. With
// Sentinel the two take about ten round trips together.
func noteFirstDial(b *batch.Batch, client *redis.Client) {
	for b.Context().Err() == nil {
		if client.PoolStats().TotalConns > 0 {
			b.Progress()
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// viewsKeepHooks reports whether Client.WithTimeout keeps the app's hooks.
func viewsKeepHooks() bool {
	var minor int
	_, _ = fmt.Sscanf(redis.Version(), "9.%d", &minor) // 0 is the safe answer
	return minor >= 24
}

// views keeps a view of a client that gives up at our timeout.
type views struct {
	client *redis.Client
	last   atomic.Pointer[redis.Client]
}

func (v *views) within(timeout time.Duration) *redis.Client {
	view := v.last.Load()
	if view == nil || view.Options().ReadTimeout != timeout {
		view = v.client.WithTimeout(timeout)
		v.last.Store(view)
	}
	return view
}

// goRedis sends calls through go-redis.
type goRedis struct{ client redis.UniversalClient }

// command is a call as go-redis takes it.
type command struct {
	*redis.StringCmd
	call *call
}

// NoRetry stops go-redis from resending a call whose reply was lost, which
// would count its requests twice.
func (*command) NoRetry() bool { return true }

// operations is the script's first argument. go-redis asks for its bytes when
// it has a connection, which tells a call that was never sent from a lost one.
type operations struct{ call *call }

func (o operations) MarshalBinary() ([]byte, error) {
	if !o.call.sending() {
		return nil, batch.ErrNotSent
	}
	return o.call.operations, nil
}

// String is what tracing hooks show.
func (o operations) String() string { return "operations" }

func newCommand(ctx context.Context, c *call) *command {
	args := make([]any, 0, len(c.entries)+5)
	if c.withSource {
		args = append(args, "eval", c.program.source, len(c.entries))
	} else {
		args = append(args, "evalsha", c.program.boxedHash, len(c.entries))
	}
	for i := range c.entries {
		args = append(args, c.entries[i].Key)
	}
	args = append(args, operations{c})
	for _, arg := range c.receiptArguments() {
		args = append(args, arg)
	}
	return &command{redis.NewStringCmd(ctx, args...), c}
}

func (g goRedis) send(ctx context.Context, calls []*call) {
	if len(calls) == 1 {
		cmd := newCommand(ctx, calls[0])
		cmd.deliver(g.client.Process(ctx, cmd))
		return
	}
	pipe := g.client.Pipeline()
	for _, c := range calls {
		_ = pipe.Process(ctx, newCommand(ctx, c)) // only queues it
	}
	cmds, err := pipe.Exec(ctx)
	for _, cmd := range cmds {
		cmd.(*command).deliver(err)
	}
}

// deliver fills in the call. A failed handshake leaves its error only in ofAll.
func (cmd *command) deliver(ofAll error) {
	c := cmd.call
	c.reply, c.err = cmd.Result()
	if c.err == nil && len(c.reply) == 0 {
		c.err = ofAll
	}
	var refusal redis.Error
	c.refused = errors.As(c.err, &refusal)
}
