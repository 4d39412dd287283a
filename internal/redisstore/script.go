package redisstore

import (
	"context"
	"crypto/sha1"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/batch"
)

const (
	// keysPerCall keeps one script call to a fraction of a millisecond, and a run
	// of keys to what a byte can count.
	keysPerCall = 128
	// mostAttempts is enough to get past a large pool of closed connections.
	mostAttempts = 256
)

var (
	//go:embed redis.lua
	scriptSource string
	scriptHash   = fmt.Sprintf("%x", sha1.Sum([]byte(scriptSource)))

	errReply = errors.New("the reply from Redis is not the counting script's")
)

// sender is a Redis client. It fills in each call's reply or error.
type sender interface {
	send(ctx context.Context, calls []*call)
}

// script runs redis.lua.
type script struct {
	now    func() time.Time
	oneKey atomic.Bool // the keys of a call might lie on different servers
	loaded atomic.Bool
	clocks sync.Map // *clock by server

	receiptsUntil atomic.Int64 // Unix milliseconds
}

func newScript() *script { return &script{now: time.Now} }

// Over TLS a client finds that Redis has closed an idle connection only by
// using it, which looks like a lost reply. So such a call carries a receipt: a
// key where the script leaves its reply, which makes it safe to send again.
// Without TLS, calls carry one for a while after a connection was seen to close.
const (
	receiptsAfterHangUp = time.Hour
	resendWithin        = 5 * time.Second // half of a receipt's life in redis.lua
)

func (s *script) alwaysUseReceipts() { s.receiptsUntil.Store(math.MaxInt64) }

// run answers the batch, and reports whether every call succeeded.
func (s *script) run(b *batch.Batch, client sender) (ok bool) {
	ok = true
	calls := s.plan(b, b.Entries(), !s.loaded.Load())
	for attempt := 1; len(calls) > 0; attempt++ {
		client.send(b.Context(), calls)
		received := s.now().UnixMilli()
		var again []*call
		for _, c := range calls {
			if c.err == nil {
				s.loaded.Store(true)
				c.answer(received)
				continue
			}
			var more []*call
			if attempt < mostAttempts && b.Context().Err() == nil {
				more = s.retry(c)
			}
			if more == nil {
				c.fail()
				ok = false
				continue
			}
			again = append(again, more...)
		}
		calls = again
	}
	return ok
}

// retry returns the calls to send in place of c, if that is safe and can help.
func (s *script) retry(c *call) []*call {
	switch {
	case c.refusedWith("NOSCRIPT") && !c.withSource:
		return s.plan(c.batch, c.entries, true)
	case c.refusedWith("CROSSSLOT") && len(c.entries) > 1:
		s.oneKey.Store(true)
		return s.plan(c.batch, c.entries, true)
	case !c.sent || !batch.HungUp(c.err):
		return nil
	}
	now := s.now().UnixMilli()
	s.receiptsUntil.Store(max(s.receiptsUntil.Load(), now+receiptsAfterHangUp.Milliseconds()))
	if c.receipt == "" || now-c.plannedAt > resendWithin.Milliseconds() {
		return nil
	}
	// If the next attempt cannot connect, Redis was gone before this one.
	c.sent = false
	return []*call{c}
}

func (s *script) plan(b *batch.Batch, entries []batch.Entry, withSource bool) (calls []*call) {
	size := keysPerCall
	if s.oneKey.Load() {
		size = 1
	}
	clock := s.clockOf(b.Server())
	now := s.now().UnixMilli()
	for part := range slices.Chunk(entries, size) {
		c := &call{batch: b, entries: part, withSource: withSource, clock: clock, plannedAt: now}
		c.encode()
		if now < s.receiptsUntil.Load() {
			c.receipt = newReceipt(part[0].Key)
		}
		calls = append(calls, c)
	}
	return calls
}

func (s *script) clockOf(server string) *clock {
	known, ok := s.clocks.Load(server)
	if !ok {
		known, _ = s.clocks.LoadOrStore(server, new(clock))
	}
	return known.(*clock)
}

func (c *call) refusedWith(code string) bool {
	return c.refused && strings.HasPrefix(strings.TrimPrefix(c.err.Error(), "ERR "), code)
}
