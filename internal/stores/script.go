package stores

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/format"
)

// keysPerCall keeps one script call to a fraction of a millisecond, and a run of
// keys to what a byte can count.
const keysPerCall = 128

var (
	//go:embed redis.lua
	scriptSource string
	scriptHash   = redis.NewScript(scriptSource).Hash()

	errReply = errors.New("the reply from Redis is not the counting script's")
)

// script runs redis.lua.
type script struct {
	now    func() time.Time
	oneKey atomic.Bool // the keys of a call might lie on different servers
	loaded atomic.Bool

	skew, skewAt atomic.Int64 // what to add to our clock, and when we learnt it
}

// call is one run of the script.
type call struct {
	*redis.StringCmd
	entries []entry
	askedAt int64 // our clock, if the call asks for the time
}

// NoRetry stops go-redis from resending a call whose reply was lost, which
// would count its requests twice.
func (*call) NoRetry() bool { return true }

// run fills in what each entry found, or its error.
func (s *script) run(ctx context.Context, client redis.UniversalClient, entries []entry) {
	// Redis answers NOSCRIPT and CROSSSLOT before it runs anything, so those
	// calls, and no others, can be sent again.
	calls := s.plan(ctx, nil, entries, !s.loaded.Load())
	for attempt := 0; len(calls) > 0; attempt++ {
		send(ctx, client, calls)
		var again []*call
		for _, c := range calls {
			err := c.Err()
			switch {
			case err == nil:
				s.read(c)
				continue
			case attempt == 0 && redis.HasErrorPrefix(err, "NOSCRIPT"):
			case attempt < 2 && redis.HasErrorPrefix(err, "CROSSSLOT"):
				s.oneKey.Store(true)
			default:
				c.fail(err)
				if cluster, ok := client.(*redis.ClusterClient); ok {
					cluster.ReloadState(ctx) // a replica may have taken over
				}
				continue
			}
			again = s.plan(ctx, again, c.entries, true)
		}
		calls = again
	}
}

func (s *script) plan(ctx context.Context, calls []*call, entries []entry, withSource bool) []*call {
	size := keysPerCall
	if s.oneKey.Load() {
		size = 1
	}
	// EVAL also loads the script: some services refuse SCRIPT LOAD.
	command, body := "evalsha", scriptHash
	if withSource {
		command, body = "eval", scriptSource
	}
	// Asking Redis the time once a second is enough, since a step of our own
	// clock also ends that second.
	now := s.now().UnixMilli()
	if uint64(now-s.skewAt.Load()) < 1000 {
		now = 0
	}
	for part := range slices.Chunk(entries, size) {
		args := append(make([]any, 0, len(part)+4), command, body, len(part))
		ops, run := appendNumbers(make([]byte, 0, 128), now, s.skew.Load()), 0
		for i := range part {
			e := &part[i]
			args = append(args, e.key)
			if last := &part[max(i-1, 0)]; i == 0 || e.op != last.op || e.times != last.times || e.recurs != last.recurs {
				run = len(ops)
				ops = append(ops, 0, byte(e.op.Kind), flag(e.op.Sliding), flag(e.recurs))
				ops = appendNumbers(ops, e.times, min(e.op.Max, format.MaxCount), e.op.Cost, e.op.Window, e.op.Now, e.op.Charged)
			}
			ops[run]++
		}
		calls = append(calls, &call{redis.NewStringCmd(ctx, append(args, ops)...), part, now})
	}
	return calls
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// send leaves each call's outcome in the call.
func send(ctx context.Context, client redis.UniversalClient, calls []*call) {
	err := unpanic(func() error {
		if len(calls) == 1 {
			return client.Process(ctx, calls[0])
		}
		pipe := client.Pipeline()
		for _, c := range calls {
			_ = pipe.Process(ctx, c) // only queues it
		}
		_, err := pipe.Exec(ctx)
		return err
	})
	for _, c := range calls {
		if c.Err() == nil && c.Val() == "" {
			c.SetErr(err)
		}
	}
}

func (s *script) read(c *call) {
	reply, _ := c.Bytes()
	if len(reply) != 8+format.Size*len(c.entries) {
		c.fail(errReply)
		return
	}
	skew := int64(math.Float64frombits(binary.LittleEndian.Uint64(reply)))
	if s.loaded.Store(true); c.askedAt != 0 {
		s.skew.Store(skew)
		s.skewAt.Store(c.askedAt)
	}
	for i := range c.entries {
		e := &c.entries[i]
		e.op.Now += skew
		e.found, e.err = decode(reply[8+i*format.Size:][:format.Size])
	}
}

func (c *call) fail(err error) {
	for i := range c.entries {
		c.entries[i].err = err
	}
}
