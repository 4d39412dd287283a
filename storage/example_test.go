package storage_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/storagetest"
)

// mapCounter is a whole backend. A real one would use its database's
// transaction for the lock, and delete a key at state.Expires(op).
type mapCounter struct {
	mu     sync.Mutex
	states map[string]storage.State
}

func (m *mapCounter) Apply(_ context.Context, key string, op storage.Op) (storage.Result, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state, result := storage.Apply(m.states[key], op)
	m.states[key] = state
	return result, nil
}

func takeThree(counter storage.Counter) {
	for range 3 {
		limits := []storage.Limit{{Max: 2, Window: time.Minute.Microseconds()}}
		op := storage.Op{Kind: storage.Take, Cost: 1, Limits: limits, At: time.Now().UnixMicro()}
		result, err := counter.Apply(context.Background(), "key", op)
		fmt.Println(result.Allowed, result.Usages[0].Remaining, err)
	}
}

func ExampleCounter() {
	counter := &mapCounter{states: map[string]storage.State{}} // for limiter.Config.Counter
	takeThree(counter)
	// Output:
	// true 1 <nil>
	// true 0 <nil>
	// false 0 <nil>
}

func ExampleIncrementFunc() {
	counts, ends := map[string]int64{}, map[string]time.Time{} // stands for a remote service
	counter := storage.IncrementFunc(func(_ context.Context, key string, window time.Duration) (int64, time.Time, error) {
		if !time.Now().Before(ends[key]) {
			counts[key], ends[key] = 0, time.Now().Add(window)
		}
		counts[key]++
		return counts[key], ends[key], nil
	})
	takeThree(counter)
	// Output:
	// true 1 <nil>
	// true 0 <nil>
	// false 0 <nil>
}

func TestTheExampleConforms(t *testing.T) {
	storagetest.Run(t, &mapCounter{states: map[string]storage.State{}})
}
