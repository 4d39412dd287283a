package main

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

const withoutPrepay = "without `Prepay`"

func besideNoPrepay(l load) func() []figure {
	return func() []figure {
		store, _ := freshRedis()
		return l.compare(
			onV2(us, fiber.Config{}, ours(config{Name: "prepaid", Storage: store, Prepay: true})),
			onV2(withoutPrepay, fiber.Config{}, ours(config{Name: "plain", Storage: store})))
	}
}

// waits counts the requests that went to the store.
type waits struct{ all, waited atomic.Int64 }

func (*waits) OnStorage(limiter.StorageEvent) {}

func (w *waits) OnDecision(d limiter.Decision) {
	w.all.Add(1)
	if d.StorageTime > 0 {
		w.waited.Add(1)
	}
}

// zipf sends 20,000 requests a second to three instances, and returns the share that wait for Redis.
func zipf() (figures []figure) {
	addr := testserver.StartProxy(host, testserver.StartRedis(host).Addr, time.Millisecond).Addr
	for _, name := range []string{us, withoutPrepay} {
		seen := new(waits)
		var instances []contender
		for range 3 {
			instances = append(instances, onV2(name, fiber.Config{}, ours(config{Name: name, Storage: testserver.Storage(host, addr), Prepay: name == us, Observer: seen})))
		}
		callers := sync.Pool{New: func() any { return load{}.newCaller() }}
		popularity := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 10_000-1)
		var wg sync.WaitGroup
		start := time.Now()
		for i := range 5 * 20_000 {
			time.Sleep(time.Until(start.Add(time.Duration(i/20) * time.Millisecond)))
			key := uint32(popularity.Uint64())
			wg.Go(func() {
				c := callers.Get().(*caller)
				defer callers.Put(c)
				c.send(instances[rand.N(len(instances))].handler, key)
			})
		}
		wg.Wait()
		figures = append(figures, figure{Name: name, Value: 100 * float64(seen.waited.Load()) / float64(seen.all.Load()), Unit: "% wait"})
	}
	return figures
}
