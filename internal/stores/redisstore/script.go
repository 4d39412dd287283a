package redisstore

import (
	"context"
	"errors"
	"math"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/stores/batch"
)

const (
	// keysPerCall keeps one script call to a fraction of a millisecond, and its
	// operations to what a byte can count.
	keysPerCall = 128
	// mostAttempts is enough to get past a large pool of closed connections.
	mostAttempts = 256
)

var (
	errReply     = errors.New("the reply from Redis is not the counting script's")
	errWrongTime = errors.New("the script found this instance's clock wrong")
)

// sender is a Redis client. It fills in each call's reply or error.
type sender interface {
	send(ctx context.Context, calls []*call)
}

// script runs redis.lua.
type script struct {
	now      func() int64
	sharding sharding
	program  atomic.Pointer[program]
	loaded   atomic.Bool
	clocks   sync.Map // *serverClock by server

	receiptsUntil atomic.Int64 // Unix microseconds
}

func newScript() *script {
	s := &script{now: clock.Now}
	s.program.Store(counting)
	return s
}

// Over TLS a client finds that Redis has closed an idle connection only by
// using it, which looks like a lost reply. So such a call carries a receipt: a
// key where the script leaves its reply, which makes it safe to send again.
// Without TLS, calls carry one for a while after a connection was seen to close or
// could not be opened: the client's other connections may be closed too.
const (
	receiptsAfterHangUp = time.Hour
	resendWithin        = 5 * time.Second // half of a receipt's life in redis.lua
)

func (s *script) alwaysUseReceipts() { s.receiptsUntil.Store(math.MaxInt64) }

// run answers the batch, and reports whether every call succeeded.
func (s *script) run(b *batch.Batch, client sender) (ok bool) {
	ok = true
	if len(b.Entries()) > 1 {
		s.sharding.testIfDue(b, client, time.Now())
	}
	if b.Context().Err() != nil {
		b.Fail(batch.ErrNotSent)
		return false
	}
	calls := s.plan(b, b.Entries(), !s.loaded.Load())
	for attempt := 1; len(calls) > 0; attempt++ {
		client.send(b.Context(), calls)
		received := s.now()
		var again []*call
		for _, c := range calls {
			if c.err == nil {
				s.loaded.Store(true)
				if c.answer(received) {
					continue
				}
				c.err, c.refused = errWrongTime, true
			}
			switch retries := attempt < mostAttempts && b.Context().Err() == nil; {
			case retries && c.refusedForItsKeys() && len(c.entries) > 1 && !c.inDoubt:
				s.sharding.together.Store(false)
				again = append(again, s.plan(b, c.entries, true)...)
			case retries && s.retry(c):
				again = append(again, c)
			default:
				c.fail()
				ok = false
			}
		}
		calls = again
	}
	return ok
}

// retry readies c to be sent again, and reports whether that is safe and can help.
func (s *script) retry(c *call) bool {
	now := s.now()
	switch {
	case errors.Is(c.err, errWrongTime):
		c.plannedAt = now
		c.encode()
	case c.refusedWith("NOSCRIPT") && !c.withSource:
		c.withSource = true
	case c.refused && c.program == counting && strings.Contains(c.err.Error(), "'struct'"):
		s.program.Store(countingWithoutStruct) // the script stopped at its first use, before any write
		c.program, c.withSource = countingWithoutStruct, true
	case batch.HungUp(c.err) || failedTo("dial", c.err):
		s.receiptsUntil.Store(max(s.receiptsUntil.Load(), now+receiptsAfterHangUp.Microseconds()))
		// A write can fail before the client has got to this call, behind a long one.
		connected := c.sent && !failedTo("dial", c.err) || failedTo("write", c.err)
		if !connected || c.receipt == "" || now-c.plannedAt > resendWithin.Microseconds() {
			return false
		}
	default:
		return false
	}
	c.inDoubt, c.sent = c.mayHaveRun(), false
	return true
}

func failedTo(op string, err error) bool {
	var network *net.OpError
	return errors.As(err, &network) && network.Op == op
}

func (s *script) plan(b *batch.Batch, entries []batch.Entry, withSource bool) (calls []*call) {
	together := s.sharding.together.Load()
	server := s.clockOf(b.Server())
	now := s.now()
	for len(entries) > 0 {
		size := 1
		if together {
			size = min(keysPerCall, len(entries))
		}
		size += len(batch.Group(entries[size-1:])) - 1
		part := entries[:size]
		entries = entries[size:]
		if !together && size > 1 {
			batch.FailAll(part, batch.ErrApart)
			continue
		}
		c := &call{batch: b, entries: part, program: s.program.Load(), withSource: withSource, clock: server, plannedAt: now}
		c.encode()
		if now < s.receiptsUntil.Load() {
			c.receipt = newReceipt(part[0].Key)
		}
		calls = append(calls, c)
	}
	return calls
}

func (s *script) clockOf(server string) *serverClock {
	known, ok := s.clocks.Load(server)
	if !ok {
		fresh := new(serverClock)
		for _, other := range s.clocks.Range { // a good guess, until it has told its own time
			fresh.copy(other.(*serverClock))
		}
		known, _ = s.clocks.LoadOrStore(server, fresh)
	}
	return known.(*serverClock)
}

func (c *call) refusedWith(code string) bool {
	return c.refused && strings.HasPrefix(strings.TrimPrefix(c.err.Error(), "ERR "), code)
}

// refusedForItsKeys reports whether c's keys lie too far apart for one call.
// Redis says CROSSSLOT, and proxies say "keys must be in same slot" or the like.
func (c *call) refusedForItsKeys() bool { return c.refused && keysApart.MatchString(c.err.Error()) }

var keysApart = regexp.MustCompile(`(?i)cross.?slot|same (hash )?(slot|shard|node)`)
