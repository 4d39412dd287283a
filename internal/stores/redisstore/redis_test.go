package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/testops"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
)

const patient = 10 * time.Second

func takeOp() storage.Op {
	return storage.Op{Cost: 1, At: clock.Now(), Limits: []storage.Limit{{Max: 10, Window: time.Minute.Microseconds()}}}
}

type counter struct {
	*batch.Batcher
	*script
}

// answer has the standing under the first limit, unless the call failed or found a foreign value.
type answer struct {
	batch.Answer
	storage.Usage
}

func answerOf(call *batch.Call) answer {
	if _, res := storage.Apply(call.Found, call.Op); call.Err == nil && len(res.Usages) > 0 {
		return answer{call.Answer, res.Usages[0]}
	}
	return answer{Answer: call.Answer}
}

func (c counter) apply(key string, op storage.Op) answer {
	call := &batch.Call{Key: key, Op: op}
	c.Do(patient, call)
	return answerOf(call)
}

// applyAll takes from each of keys, and returns the first answer.
func (c counter) applyAll(keys ...string) answer {
	var calls []*batch.Call
	for _, key := range keys {
		calls = append(calls, &batch.Call{Key: key, Op: takeOp()})
	}
	c.DoAll(calls, patient)
	return answerOf(calls[0])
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

// rounds is a quarter of full under -short, as with the race detector.
func rounds(full int) int {
	if testing.Short() {
		return full / 4
	}
	return full
}

// The script leaves what Go works out, for any mix of operations in one batch.
func TestScriptEqualsApply(t *testing.T) {
	c := counter{script: newScript()}
	client := testserver.StartRedis(t).Client
	states, merged := map[string]storage.State{}, 0
	c.Batcher = batch.New(batch.Driver{Calls: 1, Run: func(b *batch.Batch) {
		c.run(b, goRedis{client})
		for _, e := range b.Entries() {
			if got, want := testops.Describe(e.Found), testops.Describe(states[e.Key]); got != want {
				t.Errorf("before %+v, %s has\n%s, want\n%s", e.Op, e.Key, got, want)
				return
			}
			states[e.Key], _ = storage.Apply(states[e.Key], e.Op)
			merged += int(e.Op.Repeats)
		}
	}}, patient, nil)
	ops := testops.New(1, clock.Now(), true)
	for round := 0; round < rounds(400) && !t.Failed(); round++ {
		var calls []*batch.Call
		for range 1 + round%40*5 {
			key, op := ops.Next()
			_, res := storage.Apply(states[key], op)
			ops.Note(key, &op, &res)
			for range 1 + len(calls)%4 {
				calls = append(calls, &batch.Call{Key: key, Op: op})
			}
		}
		c.DoAll(calls, patient)
	}
	if merged == 0 {
		t.Error("nothing was merged, want the test to cover merged calls")
	}
}

// Groups that share keys arrive together, as a user's and their organization's requests do.
func TestScriptEqualsTogether(t *testing.T) {
	c := counter{script: newScript()}
	client := testserver.StartRedis(t).Client
	values, vetoed := map[string]*batch.Value{}, 0
	c.Batcher = batch.New(batch.Driver{Calls: 1, Run: func(b *batch.Batch) {
		c.run(b, goRedis{client})
		want := slices.Clone(b.Entries())
		batch.ApplyAll(want, func(key string) *batch.Value {
			values[key] = cmp.Or(values[key], new(batch.Value))
			return values[key]
		})
		for i, e := range b.Entries() {
			if got, want := testops.Describe(e.Found), testops.Describe(want[i].Found); got != want {
				t.Errorf("before %+v, %s has\n%s, want\n%s", e.Op, e.Key, got, want)
				return
			}
			if _, res := storage.Apply(e.Found, e.Op); e.Joined && !res.Allowed {
				vetoed++
			}
		}
	}}, patient, nil)
	ops := testops.New(2, clock.Now(), false)
	for round := 0; round < rounds(150) && !t.Failed(); round++ {
		var wg sync.WaitGroup
		for range 1 + round%20*5 {
			var group []*batch.Call
			for len(group) < 2+round%3 {
				key, op := ops.Next()
				if call := (&batch.Call{Key: key, Op: op}); op.Kind != storage.Take {
					wg.Go(func() { c.Do(patient, call) })
				} else if !slices.ContainsFunc(group, func(other *batch.Call) bool { return other.Key == key }) {
					group = append(group, call)
				}
			}
			wg.Go(func() { c.Do(patient, group...) })
		}
		wg.Wait()
	}
	if vetoed < 100 {
		t.Errorf("%d groups were refused, which is too few to prove much", vetoed)
	}
}

func TestWaitingRequestsShareCalls(t *testing.T) {
	server := testserver.StartRedis(t)
	c := redisCounter(t, testserver.StartProxy(t, server.Addr, 20*time.Millisecond).Addr)
	c.applyAll("key0", "key1") // finds that this is one server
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
		t.Errorf("%d calls wrote %d keys, want 1000 keys in at most 250 calls, none of them too large", calls, keys)
	}
}

func TestLostReplyIsChargedOnce(t *testing.T) {
	for _, keys := range [][]string{{"key"}, {"key", "in a pipeline"}} {
		server := testserver.StartRedis(t)
		proxy := testserver.StartProxy(t, server.Addr, 0)
		c := redisCounter(t, proxy.Addr)
		c.sharding.clustered = true
		send := func(loseReply bool) answer {
			proxy.LoseReply.Store(loseReply)
			return c.applyAll(keys...)
		}
		send(false)
		if a := send(true); !a.Sent {
			t.Fatalf("without a receipt: %+v, want it marked as sent", a)
		}
		testserver.Eventually(t, patient, "the probe to end, lest its reply be the next one lost", func() bool {
			return len(server.Keys()) > len(keys) && proxy.Idle()
		})
		if a := send(false); a.Remaining != 7 {
			t.Fatalf("after the lost reply: %+v, want 7 remaining", a)
		}
		if a := send(true); a.Err != nil || a.Remaining != 6 {
			t.Fatalf("with a receipt: %+v, want 6 remaining", a)
		}
		wantRemaining(t, c, takeOp(), 5)
	}
}

func TestACallThatWasNeverSentIsNotInDoubt(t *testing.T) {
	if a := redisCounter(t, testserver.FreeAddr(t)).apply("key", takeOp()); a.Err == nil || a.Sent {
		t.Errorf("got %+v, want an error, and the call marked as not sent", a)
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
		t.Errorf("the hook saw %d calls, want 100", n)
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
	op.Limits[0].Max = 1
	wantRemaining(t, counter, op, 0)
	server.Do("persist", "key")
	wantRemaining(t, counter, op, 0)
	if ttl := server.Client.PTTL(context.Background(), "key").Val(); ttl <= 0 || ttl > 61*time.Second {
		t.Errorf("the TTL is %v, want one of at most 61 s", ttl)
	}
	server.Do("persist", "key")
	op.At += op.Limits[0].Window
	if a := counter.apply("key", op); !a.Fits {
		t.Errorf("a window later: %+v, want it admitted", a)
	}
}

func TestForeignValueInRedis(t *testing.T) {
	server := testserver.StartRedis(t)
	counter, reset := redisCounter(t, server.Addr), takeOp()
	reset.Kind = storage.Reset
	ours, _ := storage.Apply(storage.State{}, takeOp())
	whole := string(ours.Bytes())
	negative := (&storage.Record{Counts: []storage.Count{{Used: -1}}}).Bytes()
	for _, value := range []string{"7", "\x03" + whole[1:], whole[:20], whole[:len(whole)-1], "\x02\x01", string(negative), strings.Repeat("x", 70_000)} {
		server.Do("set", "key", value)
		if a := counter.apply("key", takeOp()); a.Err != nil || new(storage.Record).Decode(a.Found) == nil {
			t.Fatalf("%.60q: got %+v, want a foreign value", value, a)
		}
		if server.Do("get", "key") != value || server.Client.PTTL(context.Background(), "key").Val() <= 0 {
			t.Fatalf("%q was changed, or will never expire, want it kept and given a TTL", value)
		}
		wantRemaining(t, counter, reset, 10)
		wantRemaining(t, counter, takeOp(), 9)
	}
}

func TestSkewedClocksShareOneWindow(t *testing.T) {
	server := testserver.StartRedis(t)
	for i, skew := range []time.Duration{0, time.Hour, -time.Hour, 90 * time.Second, 0} {
		c, op := redisCounter(t, server.Addr), takeOp()
		c.now = func() int64 { return clock.Now() + skew.Microseconds() }
		op.At = c.now()
		a := c.apply("key", op)
		if a.Err != nil || a.Remaining != int64(9-i) || a.Wait < 50e6 {
			t.Fatalf("skew %v: got %+v, want %d remaining and at least 50 s to wait", skew, a, 9-i)
		}
		wantRemaining(t, c, op, int64(8-i))
		op.Kind, op.Changes = storage.Adjust, []storage.Change{{Limit: &op.Limits[0], Amount: -1, Mark: a.Mark}}
		wantRemaining(t, c, op, int64(9-i))
	}
}

func TestAQuotaEndsAtMidnightWhateverClockOpensIt(t *testing.T) {
	server := testserver.StartRedis(t)
	for _, skew := range []time.Duration{30 * time.Second, -30 * time.Second, 40 * 24 * time.Hour} {
		c, op := redisCounter(t, server.Addr), takeOp()
		c.now = func() int64 { return clock.Now() + skew.Microseconds() }
		op.At, op.Limits[0].Algorithm, op.Limits[0].Period = c.now(), storage.Calendar, core.Month
		c.apply(skew.String(), op)
		var record storage.Record
		testserver.Must(t, record.Decode(storage.StateOf(server.Do("get", skew.String()))))
		if _, want := op.Limits[0].PeriodAt(clock.Now()); record.Counts[0].Time != want {
			t.Errorf("with a skew of %v it ends at %v, want %v", skew, time.UnixMicro(record.Counts[0].Time), time.UnixMicro(want))
		}
	}
}

func TestASlowCallIsNotASkewedClock(t *testing.T) {
	var c serverClock
	if c.check(10e6, 15e6+1, 15e6); c.skew()+clock.Offset() != 0 { // it waited five seconds to run
		t.Errorf("the skew is %d, want 0", c.skew())
	}
}

// crashing is a client whose Redis runs a call, and restarts before it replies.
type crashing struct {
	sender
	then []func(*call) // what becomes of the next attempts
}

func (c *crashing) send(ctx context.Context, calls []*call) {
	if len(c.then) == 0 || calls[0].entries[0].Key != "key" {
		c.sender.send(ctx, calls)
		return
	}
	c.then[0](calls[0])
	c.then = c.then[1:]
}

func TestACallThatRanIsNeverUnsentOrRunAgain(t *testing.T) {
	server := testserver.StartRedis(t)
	s, client := newScript(), &crashing{sender: goRedis{server.Client}}
	s.alwaysUseReceipts()
	c := counter{batch.New(batch.Driver{Calls: 1, Run: func(b *batch.Batch) { s.run(b, client) }}, patient, func(error) {}), s}
	runs := func(c *call) {
		client.sender.send(t.Context(), []*call{c})
		server.Do("script", "flush")
		c.reply, c.err = "", io.EOF
	}
	wantRemaining(t, c, takeOp(), 9)
	client.then = []func(*call){runs}
	wantRemaining(t, c, takeOp(), 8) // the resend meets NOSCRIPT, and keeps its receipt
	wantRemaining(t, c, takeOp(), 7)
	client.then = []func(*call){runs, func(c *call) { c.err = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED} }}
	if a := c.apply("key", takeOp()); a.Err == nil || !a.Sent {
		t.Errorf("got %+v, want a call in doubt", a)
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
		t.Fatalf("without a connection: %+v, want an error", a)
	}
	wantRemaining(t, c, takeOp(), 9)
}
