package behaviour

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func heapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestLimitersAreSmallAndLeaveNothing(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		limited(limiter.Config{Storage: store}).send(get())
		heap, goroutines := heapInUse(), runtime.NumGoroutine()
		handlers := make([]fiber.Handler, 1000)
		for i := range handlers {
			handlers[i] = limiter.New(limiter.Config{Storage: store})
			behind(handlers[i], ok).send(get())
		}
		if each := (heapInUse() - heap) / 1000; each > 64<<10 {
			t.Errorf("an idle limiter takes %d bytes, want at most 64 KB", each)
		}
		runtime.KeepAlive(handlers)
		testserver.Eventually(t, patient, "the heap and goroutines to return", func() bool {
			return heapInUse()-heap < 1<<20 && runtime.NumGoroutine() <= goroutines
		})
	})
}

func TestFloodOfKeys(t *testing.T) {
	s := limited(limiter.Config{Max: 1, MaxKeys: 500, Key: limiter.ByHeader("K")})
	s.expect(t, "200 429", get("K: refused"))
	s.expect(t, "200", get("K: quiet"))
	for i := range 5000 {
		s.send(get(fmt.Sprint("K: ", i)))
	}
	s.expect(t, "429 200 200 429", get("K: refused"), get("K: quiet"), get("K: newcomer"))
}

func TestAnAppKeepsNoLimiterAlive(t *testing.T) {
	captureLog(t)
	var current fiber.Handler
	s := behind(func(c *fiber.Ctx) error { return current(c) }, ok)
	heap := heapInUse()
	for range 2000 {
		current = limiter.New()
		s.send(get())
	}
	testserver.Eventually(t, patient, "the heap to return", func() bool { return heapInUse()-heap < 200<<10 })
	runtime.KeepAlive(s)
}
