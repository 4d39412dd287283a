package redisstore

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
)

// A proxy such as Envoy or twemproxy looks like one server, but runs a script on
// the shard of its first key. The other keys would be counted on the wrong shard,
// with no error. So we put several keys in a call only after a test: one call
// writes some keys, and then a call for each must find it.
const (
	// testKeys all lie on one of two shards once in two thousand million tests.
	testKeys = 32
	// A proxy can gain shards, so the test is repeated.
	retestAfter        = time.Minute
	retestAfterFailure = time.Second
)

var (
	writeAll = newProgram(`for _, key in ipairs(KEYS) do redis.call('SET', key, '1', 'PX', '60000') end return 'written'`)
	findOne  = newProgram(`return redis.call('DEL', KEYS[1]) == 1 and 'found' or 'missing'`)
)

// sharding is what we know of whether one call may have several keys.
type sharding struct {
	clustered bool // the client itself spreads the keys, so no test is needed

	together atomic.Bool  // the last test found one server
	nextTest atomic.Int64 // Unix milliseconds
}

// testIfDue holds up one batch. Those that come meanwhile go by the last result.
func (s *sharding) testIfDue(b *batch.Batch, client sender, now time.Time) {
	due := s.nextTest.Load()
	if s.clustered || now.UnixMilli() < due || !s.nextTest.CompareAndSwap(due, now.Add(retestAfter).UnixMilli()) {
		return
	}
	together, known := oneServer(b, client)
	if !known {
		s.nextTest.Store(now.Add(retestAfterFailure).UnixMilli())
		return
	}
	s.together.Store(together)
	b.Progress()
}

func oneServer(b *batch.Batch, client sender) (together, known bool) {
	entries := make([]batch.Entry, testKeys)
	finds := make([]*call, testKeys)
	for i := range entries {
		entries[i].Key = keyhash.Beside(b.Key(), rand.Uint64())
		finds[i] = &call{batch: b, entries: entries[i : i+1], program: findOne, withSource: true}
	}
	write := &call{batch: b, entries: entries, program: writeAll, withSource: true}
	client.send(b.Context(), []*call{write})
	if write.err != nil {
		return false, write.refusedForItsKeys()
	}
	client.send(b.Context(), finds)
	together = true
	for _, find := range finds {
		if find.err != nil {
			return false, false
		}
		together = together && find.reply == "found"
	}
	return together, true
}
