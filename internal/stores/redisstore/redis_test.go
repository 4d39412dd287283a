package redisstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
)

const patient = 10 * time.Second

func takeOp() storage.Op {
	return storage.Op{Max: 10, Cost: 1, Window: 60_000, Now: time.Now().UnixMilli()}
}

type counter struct {
	*batch.Batcher
	*script
}

func (c counter) apply(key string, op storage.Op) batch.Answer {
	return c.Apply(context.Background(), key, &op, patient)
}

func wantRemaining(t *testing.T, c counter, op storage.Op, want int64) {
	t.Helper()
	if a := c.apply("key", op); a.Err != nil || a.Remaining != want {
		t.Fatalf("got %+v; want %d remaining", a, want)
	}
}

func redisCounter(t *testing.T, addr string) counter {
	s, client := newScript(), testserver.Storage(t, addr).Conn()
	driver := batch.Driver{Calls: mostCalls, Run: func(b *batch.Batch) { s.run(b, goRedis{client}) }}
	return counter{batch.New(driver, patient, func(error) {}), s}
}

// The script leaves what Go works out, for any mix of operations in one batch.
func TestScriptEqualsApply(t *testing.T) {
	c := counter{script: newScript()}
	client := testserver.StartRedis(t).Client
	r, states := rand.New(rand.NewPCG(1, 1)), map[string]storage.State{}
	var mirror []batch.Entry
	c.Batcher = batch.New(batch.Driver{Calls: 1, Run: func(b *batch.Batch) {
		mirror = slices.Clone(b.Entries())
		c.run(b, goRedis{client})
	}}, patient, nil)
	op, merged := takeOp(), 0
	for range 300 {
		var requests []batch.Request
		for range 1 + r.IntN(200) {
			k := r.IntN(10)
			key := fmt.Sprint("key", k)
			op.Now += r.Int64N(20)
			op = storage.Op{Now: op.Now, Window: 3000, Max: 5 + r.Int64N(20), Cost: r.Int64N(5)}
			op.Kind = storage.Kind(r.IntN(12))
			if op.Kind > storage.Block {
				op.Kind = storage.Take
			}
			op.Charged = max(states[key].End-r.Int64N(2)*op.Window, 0)
			switch k % 5 {
			case 1:
				op.Sliding, op.KeepsEnd = true, k > 5
			case 2:
				op.Burst = 5 + r.Int64N(20)
			case 3:
				op.KeepsEnd, op.Ends = true, (op.Now/3000+1)*3000
			case 4:
				op.InFlight = true
			}
			if op.Kind == storage.Block {
				op.Charged = op.Now + r.Int64N(500)
				op.Cost *= int64(flag(k == 0)) // a lockout is for a plain window
			}
			for range 1 + r.IntN(6) {
				requests = append(requests, batch.Request{Key: key, Op: op})
			}
		}
		applyAll(t, c.Batcher, requests)
		merged += len(requests) - len(mirror)
		for _, e := range mirror {
			states[e.Key] = e.Apply(states[e.Key])
		}
		for key, want := range states {
			stored, _ := client.Get(t.Context(), key).Bytes()
			got, _ := format.Decode(stored)
			if until := want.BlockedUntil(); until > 0 && until <= op.Now && got.Previous == 0 {
				want.Previous = 0 // the script also writes a refund of nothing, and so drops a block that is over
			}
			if storage.State(got) != want {
				t.Fatalf("%s: Redis has %+v, want %+v", key, got, want)
			}
			states[key] = want
		}
	}
	if merged == 0 {
		t.Error("nothing was merged")
	}
}

func TestWaitingRequestsShareCalls(t *testing.T) {
	server := testserver.StartRedis(t)
	c := redisCounter(t, testserver.StartProxy(t, server.Addr, 20*time.Millisecond).Addr)
	applyAll(t, c.Batcher, []batch.Request{{Key: "key0", Op: takeOp()}, {Key: "key1", Op: takeOp()}}) // finds that this is one server
	var wg sync.WaitGroup
	for i := range 1000 {
		wg.Go(func() {
			if err := c.apply(fmt.Sprint("key", i), takeOp()).Err; err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if calls, keys := server.ScriptCalls(), len(server.Keys()); calls < 1000/keysPerCall || calls > 250 || keys != 1000 {
		t.Errorf("%d calls wrote %d keys", calls, keys)
	}
}

func TestLostReplyIsChargedOnce(t *testing.T) {
	for _, keys := range [][]string{{"key"}, {"key", "in a pipeline"}} {
		server := testserver.StartRedis(t)
		proxy := testserver.StartProxy(t, server.Addr, 0)
		c := redisCounter(t, proxy.Addr)
		c.sharding.clustered = true
		var requests []batch.Request
		for _, key := range keys {
			requests = append(requests, batch.Request{Key: key, Op: takeOp()})
		}
		send := func(loseReply bool) batch.Answer {
			proxy.LoseReply.Store(loseReply)
			return applyAll(t, c.Batcher, requests)[0]
		}
		send(false)
		if a := send(true); !a.Lost {
			t.Fatalf("without a receipt: %+v", a)
		}
		testserver.Eventually(t, patient, "the probe to end, lest its reply be the next one lost", func() bool {
			return len(server.Keys()) > len(keys) && proxy.Idle()
		})
		if a := send(false); a.Remaining != 7 {
			t.Fatalf("after the lost reply: %+v", a)
		}
		if a := send(true); a.Err != nil || a.Remaining != 6 {
			t.Fatalf("with a receipt: %+v", a)
		}
		wantRemaining(t, c, takeOp(), 5)
	}
}

func TestACallThatWasNeverSentIsNotLost(t *testing.T) {
	if a := redisCounter(t, testserver.FreeAddr(t)).apply("key", takeOp()); a.Err == nil || a.Lost {
		t.Errorf("%+v", a)
	}
}

type countingHook struct{ scripts *atomic.Int64 }

func (countingHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (countingHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (h countingHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if strings.HasPrefix(cmd.String(), "eval") {
			h.scripts.Add(1)
		}
		return next(ctx, cmd)
	}
}

func TestHooksSeeEveryCall(t *testing.T) {
	client, hook := testserver.StartRedis(t).Client, countingHook{new(atomic.Int64)}
	client.AddHook(hook)
	c := counter{Batcher: batch.New(Driver(client), patient, nil)}
	for range 100 {
		c.apply("key", takeOp())
	}
	if n := hook.scripts.Load(); n != 100 {
		t.Errorf("the hook saw %d calls of 100", n)
	}
}

func TestScriptFlush(t *testing.T) {
	server := testserver.StartRedis(t)
	counter := redisCounter(t, server.Addr)
	for want := int64(9); want > 5; want-- {
		wantRemaining(t, counter, takeOp(), want)
		server.Do("script", "flush")
	}
}

func TestLostTTL(t *testing.T) {
	server := testserver.StartRedis(t)
	counter, op := redisCounter(t, server.Addr), takeOp()
	op.Max = 1
	wantRemaining(t, counter, op, 0)
	server.Do("persist", "key")
	wantRemaining(t, counter, op, 0)
	if ttl := server.Client.PTTL(context.Background(), "key").Val(); ttl <= 0 || ttl > 61*time.Second {
		t.Errorf("the TTL is %v", ttl)
	}
	server.Do("persist", "key")
	op.Now += op.Window
	if a := counter.apply("key", op); !a.Allowed {
		t.Errorf("a window later: %+v", a)
	}
}

func TestForeignValueInRedis(t *testing.T) {
	server := testserver.StartRedis(t)
	counter, reset := redisCounter(t, server.Addr), takeOp()
	reset.Kind = storage.Reset
	newer := format.Encode(format.State{})
	newer[0]++
	for _, value := range []string{"", "7", string(newer), string(format.Encode(format.State{Count: -1}))} {
		server.Do("set", "key", value)
		if err := counter.apply("key", takeOp()).Err; !errors.Is(err, storage.ErrForeignValue) {
			t.Fatalf("%q: %v", value, err)
		}
		if server.Do("get", "key") != value || server.Client.PTTL(context.Background(), "key").Val() <= 0 {
			t.Fatalf("%q was changed, or will never expire", value)
		}
		wantRemaining(t, counter, reset, 10)
		wantRemaining(t, counter, takeOp(), 9)
	}
}

func TestSkewedClocksShareOneWindow(t *testing.T) {
	server := testserver.StartRedis(t)
	for i, skew := range []time.Duration{0, time.Hour, -time.Hour, 90 * time.Second, 0} {
		c, op := redisCounter(t, server.Addr), takeOp()
		c.now = func() time.Time { return time.Now().Add(skew) }
		op.Now += skew.Milliseconds()
		a := c.apply("key", op)
		if a.Err != nil || a.Remaining != int64(9-i) || a.ResetIn < 50_000 {
			t.Fatalf("skew %v: %+v", skew, a)
		}
		wantRemaining(t, c, op, int64(8-i))
		op.Kind, op.Charged = storage.Refund, a.State.End
		wantRemaining(t, c, op, int64(9-i))
	}
}

func TestASlowCallIsNotASkewedClock(t *testing.T) {
	var c clock
	if skew := c.check(10_000, 15_001, 0, 5000); skew != 0 { // it waited five seconds to run
		t.Errorf("the skew is %d", skew)
	}
}

// restarted is a client with several connections to a Redis that has been killed. It
// fails to open one, and once Redis is back, uses another that it has not found closed.
type restarted struct {
	sender
	calls int
}

func (r *restarted) send(ctx context.Context, calls []*call) {
	r.calls++
	switch c := calls[0]; r.calls {
	case 1:
		c.err = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	case 2:
		c.sent, c.err = true, io.EOF
	default:
		r.sender.send(ctx, calls)
	}
}

func TestAClosedConnectionAfterARestartFailsNoRequest(t *testing.T) {
	s, live := newScript(), goRedis{testserver.StartRedis(t).Client}
	client := &restarted{sender: live}
	c := counter{batch.New(batch.Driver{Calls: 1, Run: func(b *batch.Batch) {
		if b.Key() == "key" {
			s.run(b, client)
		} else { // a probe
			s.run(b, live)
		}
	}}, patient, func(error) {}), s}
	if a := c.apply("key", takeOp()); a.Err == nil {
		t.Fatalf("without a connection: %+v", a)
	}
	wantRemaining(t, c, takeOp(), 9)
}

func applyAll(t *testing.T, b *batch.Batcher, requests []batch.Request) []batch.Answer {
	answers := make([]batch.Answer, len(requests))
	b.ApplyAll(t.Context(), requests, answers, patient)
	return answers
}
