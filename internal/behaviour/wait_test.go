package behaviour

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func TestWaitersGoInOrder(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		seen := new(recorder)
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Observer: seen, Lockout: []time.Duration{time.Hour},
			Limits: limits{{Max: 10, Window: time.Second, Burst: 5}, {Max: 1000, Window: time.Hour}}})
		start, turns := time.Now(), make([]time.Duration, 6)
		var wg sync.WaitGroup
		for i, cost := range []int{5, 4, 1, 5, 0, 1} { // the small ones do not overtake
			wg.Go(func() {
				testserver.Must(t, l.Wait(t.Context(), clientKey, cost))
				turns[i] = time.Since(start)
			})
			synctest.Wait()
		}
		wg.Wait()
		equal(t, fmt.Sprint(turns), "[0s 400ms 500ms 1s 1s 1.1s]")
		equal(t, standing(t, l, clientKey), "0 984") // each was charged once
		equal(t, seen.outcomes(), "admitted admitted admitted admitted admitted admitted")
	})
}

func TestWaitFailsAtOnce(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Max: 2, Window: "1s", Storage: store})
		wantError(t, "Wait for more than Max", l.Wait(t.Context(), clientKey, 3))
		wantError(t, "Wait for a negative cost", l.Wait(t.Context(), clientKey, -1))
		start, results := time.Now(), make([]string, 8)
		var wg sync.WaitGroup
		wait := func(ctx context.Context, i int) {
			wg.Go(func() {
				err := l.Wait(ctx, clientKey, 1)
				results[i] = fmt.Sprint(time.Since(start), " admitted")
				if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
					results[i] = fmt.Sprint(time.Since(start), " failed")
				}
			})
			synctest.Wait()
		}
		soon, cancelSoon := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancelSoon()
		tooSoon, cancelTooSoon := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancelTooSoon()
		leaving, leave := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{soon, soon, tooSoon, soon, leaving, soon} {
			wait(ctx, i)
		}
		leave()
		synctest.Wait()
		wait(soon, 6) // it would be in time as the first in line
		wait(t.Context(), 7)
		wg.Wait()
		want := []string{"0s admitted", "0s admitted", "0s failed", "1s admitted", "0s failed", "1s admitted", "1s failed", "2s admitted"}
		equal(t, strings.Join(results, ", "), strings.Join(want, ", "))
		equal(t, standing(t, l, clientKey), "1")
	})
}

func TestWorkersOnThreeInstancesShareARate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, calls := &faulty{}, make(chan time.Time, 90)
		var wg sync.WaitGroup
		for range 3 {
			l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Limits: limits{{Max: 10, Window: time.Second, Burst: 1}}})
			for range 30 {
				wg.Go(func() {
					testserver.Must(t, l.Wait(t.Context(), clientKey, 1))
					calls <- time.Now()
				})
			}
		}
		wg.Wait()
		for last := <-calls; len(calls) > 0; {
			next := <-calls
			equal(t, next.Sub(last), 100*time.Millisecond)
			last = next
		}
	})
}

func BenchmarkATurnAmongWaiters(b *testing.B) {
	for _, waiters := range []int{30, 30_000} {
		b.Run(fmt.Sprint(waiters), func(b *testing.B) {
			l, _ := limiter.NewLimiter(limiter.Config{Name: "api", Max: 1, Window: "1h"})
			ctx, cancel := context.WithTimeout(b.Context(), 99*365*24*time.Hour)
			defer cancel()
			turns := make(chan struct{})
			for range waiters {
				go func() {
					for l.Wait(ctx, clientKey, 1) == nil {
						select {
						case turns <- struct{}{}:
						case <-ctx.Done():
						}
					}
				}()
			}
			time.Sleep(time.Second) // for the line to form
			for b.Loop() {
				<-turns
				_, _ = l.ResetKey(ctx, clientKey)
			}
		})
	}
}
