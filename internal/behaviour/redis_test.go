package behaviour

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func TestFourInstancesOnRedis(t *testing.T) {
	redis := testserver.StartRedis(t)
	var instances []server
	for range 4 {
		instances = append(instances, limited(limiter.Config{Max: 1000, Storage: testserver.Storage(t, redis.Addr), StorageTimeout: patient}))
	}
	equal(t, race(4000, get(), instances...), 1000)
}

func TestRefusedFloodSparesRedis(t *testing.T) {
	redis := testserver.StartRedis(t)
	store := testserver.Storage(t, redis.Addr)
	testserver.Must(t, store.Conn().Ping(t.Context()).Err()) // connect outside the bubble
	synctest.Test(t, func(t *testing.T) {
		cfg := limiter.Config{Name: "api", Max: 1, Key: limiter.ByHeader("K"), Storage: store}
		l, other := mustLimiter(t, cfg), mustLimiter(t, cfg)
		s, key := behind(l.Handler(), ok), limiter.HeaderKey("K", "k")
		s.expect(t, "200", get("K: k"))
		before := redis.ScriptCalls()
		s.expect(t, "429 429 429 429", get("K: k"))
		equal(t, redis.ScriptCalls()-before, 1)

		_, err := other.ResetKey(t.Context(), key)
		testserver.Must(t, err)
		s.expect(t, "429", get("K: k"))
		time.Sleep(time.Second)
		s.expect(t, "200 429", get("K: k"))
		_, err = l.ResetKey(t.Context(), key)
		testserver.Must(t, err)
		s.expect(t, "200", get("K: k"))

		cfg.SkipFailedRequests = true
		synctest.Wait()
		before = redis.ScriptCalls()
		limited(cfg).expect(t, "429 429 429", get("K: k"))
		equal(t, redis.ScriptCalls()-before, 3)
	})
}
