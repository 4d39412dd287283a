package stores

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
)

func takeOp() storage.Op {
	return storage.Op{Max: 10, Cost: 1, Window: 60_000, Now: time.Now().UnixMilli()}
}

func wantRemaining(t *testing.T, c storage.Counter, op storage.Op, want int64) {
	t.Helper()
	if res, err := c.Apply(context.Background(), "key", op); err != nil || res.Remaining != want {
		t.Fatalf("got %+v, %v; want %d remaining", res, err, want)
	}
}

func redisCounter(t *testing.T, addr string) storage.Counter {
	return New(testserver.Storage(t, addr), 10*time.Second)
}

// A batch, merged and split into calls, answers as its operations would one by one.
func TestBatchEqualsOneByOne(t *testing.T) {
	server := testserver.StartRedis(t)
	script, r, states := &script{now: time.Now}, rand.New(rand.NewPCG(1, 1)), map[string]storage.State{}
	op, merged := takeOp(), 0
	for range 20 {
		type request struct {
			index int
			ahead int64
			want  storage.Result
		}
		var b batch
		var requests []request
		for range 150 {
			k := r.IntN(8)
			key := fmt.Sprint("key", k)
			op.Now += r.Int64N(300)
			op.Kind, op.Sliding = []storage.Kind{storage.Take, storage.Take, storage.Take, storage.Take, storage.Take, storage.Refund, storage.Refund, storage.Peek, storage.Reset}[r.IntN(9)], k%2 == 0
			op.Window, op.Max, op.Cost = 3000, 5+r.Int64N(20), r.Int64N(5)
			op.Charged = states[key].End - r.Int64N(2)*op.Window
			for range 1 + r.IntN(6) {
				var req request
				req.index, req.ahead = b.add(key, op)
				states[key], req.want = storage.Apply(states[key], op)
				requests = append(requests, req)
			}
		}
		merged += len(requests) - len(b.entries)
		script.run(context.Background(), server.Client, b.entries)
		for i, req := range requests {
			if got, err := b.entries[req.index].result(req.ahead); err != nil || got != req.want {
				t.Fatalf("request %d, %+v: got %+v, %v; want %+v", i, b.entries[req.index], got, err, req.want)
			}
		}
	}
	if merged == 0 {
		t.Error("nothing was merged")
	}
}

func TestWaitingRequestsShareCalls(t *testing.T) {
	server := testserver.StartRedis(t)
	counter := redisCounter(t, testserver.StartProxy(t, server.Addr, 20*time.Millisecond).Addr)
	var wg sync.WaitGroup
	for i := range 1000 {
		wg.Go(func() {
			if _, err := counter.Apply(context.Background(), fmt.Sprint("key", i), takeOp()); err != nil {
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
	server := testserver.StartRedis(t)
	proxy := testserver.StartProxy(t, server.Addr, 0)
	counter := redisCounter(t, proxy.Addr)
	wantRemaining(t, counter, takeOp(), 9)
	proxy.LoseReply.Store(true)
	if _, err := counter.Apply(context.Background(), "key", takeOp()); err == nil {
		t.Fatal("no error for a lost reply")
	}
	wantRemaining(t, counter, takeOp(), 7)

	// The same in a pipeline.
	script := &counter.(*batcher).script
	script.oneKey.Store(true)
	for _, lose := range []bool{false, true} { // newer go-redis first opens a connection for pipelines
		proxy.LoseReply.Store(lose)
		entries := []entry{{key: "key", op: takeOp(), times: 1}, {key: "other", op: takeOp(), times: 1}}
		if script.run(context.Background(), counter.(*batcher).client, entries); (entries[0].err != nil) != lose || (entries[1].err != nil) != lose {
			t.Fatalf("reply lost %v: %+v", lose, entries)
		}
	}
	wantRemaining(t, counter, takeOp(), 4)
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
	if res, err := counter.Apply(context.Background(), "key", op); !res.Allowed {
		t.Errorf("a window later: %+v, %v", res, err)
	}
}

func TestForeignValueInRedis(t *testing.T) {
	server := testserver.StartRedis(t)
	counter, reset := redisCounter(t, server.Addr), takeOp()
	reset.Kind = storage.Reset
	newer := encode(storage.State{})
	newer[0]++
	for _, value := range []string{"", "7", string(newer), string(encode(storage.State{Count: -1}))} {
		server.Do("set", "key", value)
		if _, err := counter.Apply(context.Background(), "key", takeOp()); !errors.Is(err, storage.ErrForeignValue) {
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
		s := &script{now: func() time.Time { return time.Now().Add(skew) }}
		entries := []entry{{key: "key", op: takeOp(), times: 1}}
		entries[0].op.Now += skew.Milliseconds()
		s.run(context.Background(), server.Client, entries)
		if res, err := entries[0].result(0); err != nil || res.Remaining != int64(9-i) || res.ResetIn < 50_000 {
			t.Fatalf("skew %v: %+v, %v", skew, res, err)
		}
	}
}
