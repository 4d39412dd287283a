package batch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/stores/breaker"
	"github.com/limiter/limiter/storage"
)

var take = storage.Op{Max: 100, Cost: 1, Window: 60_000, Now: 1}

// distant is a store that takes delay to answer, whatever its context says.
type distant struct {
	*Batcher
	delay atomic.Int64

	mu               sync.Mutex
	states           map[string]storage.State
	calls, now, peak int
	outages          int
}

func newDistant(delay time.Duration) *distant {
	s := &distant{states: map[string]storage.State{}}
	s.delay.Store(int64(delay))
	s.Batcher = New(Driver{Calls: 8, Run: s.run}, time.Second, func(cause error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if cause != nil {
			s.outages++
		}
	})
	return s
}

func (s *distant) run(b *Batch) {
	entries := b.Entries()
	if strings.HasPrefix(b.Key(), "key") {
		s.mu.Lock()
		s.calls++
		s.now++
		s.peak = max(s.peak, s.now)
		s.mu.Unlock()
		defer func() { s.mu.Lock(); s.now--; s.mu.Unlock() }()
	}
	time.Sleep(time.Duration(s.delay.Load()))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range entries {
		s.states[entries[i].Key] = entries[i].Apply(s.states[entries[i].Key])
	}
}

// stream sends n requests over 10 keys, one each pause, and returns their answers.
func (s *distant) stream(n int, pause, timeout time.Duration) (answers []Answer, longest time.Duration) {
	answers = make([]Answer, n)
	waits := make([]time.Duration, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			start := time.Now()
			answers[i] = s.Apply(context.Background(), fmt.Sprint("key", i%10), &take, timeout)
			waits[i] = time.Since(start)
		})
		time.Sleep(pause)
	}
	wg.Wait()
	for _, wait := range waits {
		longest = max(longest, wait)
	}
	return answers, longest
}

func (s *distant) recover() {
	s.delay.Store(0)
	time.Sleep(time.Minute)
	synctest.Wait()
}

func TestAQueueIsNotAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDistant(900 * time.Millisecond)
		answers, longest := s.stream(2000, time.Millisecond, time.Second)
		admitted := 0
		for _, a := range answers {
			if a.Err != nil {
				t.Fatal(a.Err)
			}
			if a.Allowed {
				admitted++
			}
		}
		s.recover()
		if admitted != 1000 || s.outages != 0 || s.peak != 8 || s.calls > 40 || longest <= time.Second {
			t.Errorf("%d admitted in %d calls, %d at once; %d outages; the longest wait was %v", admitted, s.calls, s.peak, s.outages, longest)
		}
	})
}

func TestAFrozenStoreIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDistant(10 * time.Second)
		answers, longest := s.stream(900, time.Millisecond, time.Second)
		failures := 0
		var ran atomic.Int64
		for _, a := range answers {
			if !a.Repeated {
				failures++
			}
			if a.Late != nil {
				a.Late.Then(func() {
					if late, _ := a.Late.Answered(); late.Allowed {
						ran.Add(1)
					}
				})
			}
		}
		after, waited := s.stream(100, 10*time.Millisecond, time.Second)
		if waited != 0 || !errors.Is(after[0].Err, breaker.ErrDown) {
			t.Errorf("later requests waited %v for %v", waited, after[0].Err)
		}
		s.recover()
		s.mu.Lock()
		defer s.mu.Unlock()
		var stored int64
		for i := range 10 {
			stored += s.states[fmt.Sprint("key", i)].Count
		}
		if longest > 1100*time.Millisecond || failures != s.calls || s.outages != 1 || stored == 0 || ran.Load() != stored {
			t.Errorf("waited %v; %d failures for %d calls; %d outages; told of %d late takes of %d", longest, failures, s.calls, s.outages, ran.Load(), stored)
		}
	})
}

func TestAShortTimeoutIsItsLimitersAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDistant(400 * time.Millisecond)
		for _, want := range []time.Duration{100 * time.Millisecond, 0} {
			if answers, waited := s.stream(1, 0, 100*time.Millisecond); !errors.Is(answers[0].Err, ErrTimeout) || waited != want {
				t.Errorf("%v after %v, want a timeout after %v", answers[0].Err, waited, want)
			}
		}
		if answers, _ := s.stream(1, 0, time.Second); answers[0].Err != nil || s.AnyDown() {
			t.Errorf("the patient limiter got %v", answers[0].Err)
		}
		s.recover()
	})
}

func TestMergedRequestsAnswerAsOneByOne(t *testing.T) {
	for cost := range int64(5) {
		op := storage.Op{Max: 10, Cost: cost, Window: 1000, Now: 1}
		e := Entry{Op: op, Times: 14}
		final := e.Apply(storage.State{})
		var state storage.State
		for ahead := range e.Times {
			var want storage.Result
			state, want = storage.Apply(state, op)
			var a Answer
			e.answer(ahead, &a)
			got := a.Result
			got.State = want.State // that of the last one admitted
			if got != want {
				t.Errorf("cost %d, request %d: got %+v, want %+v", cost, ahead, got, want)
			}
		}
		if final != state {
			t.Errorf("cost %d: left %+v, want %+v", cost, final, state)
		}
	}
}
