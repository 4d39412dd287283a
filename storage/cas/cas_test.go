package cas_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/cas"
	"github.com/limiter/limiter/storage/storagetest"
)

// store compares by the old value. The tests in e2e use memcached.
type store struct {
	delay    time.Duration
	replyErr error

	mu     sync.Mutex
	values map[string]string
	swaps  int
}

func (s *store) Load(_ context.Context, key string) ([]byte, string, error) {
	s.mu.Lock()
	value := s.values[key]
	s.mu.Unlock()
	time.Sleep(s.delay)
	return []byte(value), value, nil
}

func (s *store) Swap(_ context.Context, key, old string, value []byte, _ time.Duration) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.swaps++
	swapped := s.values[key] == old
	if swapped {
		s.values[key] = string(value)
	}
	return swapped && s.replyErr == nil, s.replyErr
}

func take(ctx context.Context, counter storage.Counter, cost int64) (storage.Result, error) {
	return counter.Apply(ctx, "key", storage.Op{Cost: cost, Limits: []storage.Limit{{Max: 1000, Window: 60e6}}, At: time.Now().UnixMicro()})
}

func TestConformance(t *testing.T) {
	shared := &store{values: map[string]string{}}
	storagetest.Run(t, cas.New(shared), cas.New(shared), cas.New(shared))
}

func TestCallersShareASwap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &store{values: map[string]string{}, delay: time.Millisecond}
		counter := cas.New(shared)
		var wg sync.WaitGroup
		for i := range int64(100) {
			wg.Go(func() {
				if res, err := take(t.Context(), counter, 1+i%2); !res.Allowed {
					t.Errorf("got %+v, %v; want it allowed", res, err)
				}
			})
		}
		wg.Wait()
		if res, _ := take(t.Context(), counter, 0); res.Usages[0].Remaining != 850 || shared.swaps != 1 {
			t.Errorf("%d swaps left %d, want one swap that leaves 850", shared.swaps, res.Usages[0].Remaining)
		}
	})
}

// The reset joins a Load that has missed another instance's take, so it seems to change nothing.
func TestAChangeThatJoinsALoadIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		values := map[string]string{}
		far, near := cas.New(&store{values: values, delay: time.Second}), cas.New(&store{values: values})
		do := func(kind storage.Kind) {
			_, _ = far.Apply(t.Context(), "key", storage.Op{Kind: kind, At: time.Now().UnixMicro()})
		}
		go do(storage.Peek)
		synctest.Wait()
		_, _ = take(t.Context(), near, 1)
		do(storage.Reset)
		if res, err := take(t.Context(), near, 0); res.Usages[0].Remaining != 1000 {
			t.Errorf("after the reset: %+v, %v; want 1000 remaining", res, err)
		}
	})
}

func TestASwapWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	lost := errors.New("no reply")
	shared := &store{values: map[string]string{}, replyErr: lost}
	if _, err := take(t.Context(), cas.New(shared), 1); !errors.Is(err, lost) {
		t.Errorf("got %v, want the swap's error", err)
	}
	if res, err := take(t.Context(), cas.New(shared), 0); res.Usages[0].Remaining != 999 {
		t.Errorf("afterwards: %+v, %v; want 999 remaining", res, err)
	}
}
