package batch

import (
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

var take = storage.Op{Cost: 1, At: 1, Limits: []storage.Limit{{Max: 100, Window: 60e6}}}

func resultOf(c *Call) storage.Result {
	_, res := storage.Apply(c.Found, c.Op)
	return res
}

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
	b.Send()
	time.Sleep(time.Duration(s.delay.Load()))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range entries {
		e := &entries[i]
		e.Found = s.states[e.Key]
		s.states[e.Key], _ = storage.Apply(e.Found, e.Op)
	}
}

// stream sends n requests over 10 keys, one each pause, and returns their answers.
func (s *distant) stream(n int, pause, timeout time.Duration) (answers []Call, longest time.Duration) {
	answers = make([]Call, n)
	waits := make([]time.Duration, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			start := time.Now()
			answers[i] = Call{Key: fmt.Sprint("key", i%10), Op: take}
			s.Do(timeout, &answers[i])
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
			if resultOf(&a).Allowed {
				admitted++
			}
		}
		s.recover()
		if admitted != 1000 || s.outages != 0 || s.peak != 8 || s.calls > 40 || longest <= time.Second {
			t.Errorf("%d admitted in %d calls, %d at once; %d outages; the longest wait was %v;\nwant 1000 in at most 40 calls, 8 at once, no outage, and a wait of over a second", admitted, s.calls, s.peak, s.outages, longest)
		}
	})
}

func TestAFrozenStoreIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newDistant(10 * time.Second)
		answers, longest := s.stream(900, time.Millisecond, time.Second)
		var failures int
		var sent int64
		for _, a := range answers {
			if !a.Reported {
				failures++
			}
			if a.Sent {
				sent++
			}
		}
		after, waited := s.stream(100, 10*time.Millisecond, time.Second)
		if waited != 0 || !errors.Is(after[0].Err, breaker.ErrDown) {
			t.Errorf("later requests waited %v for %v, want ErrDown at once", waited, after[0].Err)
		}
		s.recover()
		s.mu.Lock()
		defer s.mu.Unlock()
		var stored int64
		for i := range 10 {
			stored += resultOf(&Call{Answer: Answer{Found: s.states[fmt.Sprint("key", i)]}, Op: storage.Op{Kind: storage.Peek, Limits: take.Limits}}).Usages[0].Used
		}
		if longest > 1100*time.Millisecond || failures != s.calls || s.outages != 1 || stored == 0 || sent != stored {
			t.Errorf("waited %v; %d failures for %d calls; %d outages; %d takes were said to be sent, and %d ran;\nwant at most 1.1 s, a failure for each call, one outage, and as many run as sent", longest, failures, s.calls, s.outages, sent, stored)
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
			t.Errorf("the patient limiter got %v, want an answer and no outage", answers[0].Err)
		}
		s.recover()
	})
}

func TestMergedRequestsAnswerAsOneByOne(t *testing.T) {
	for cost := range int64(5) {
		op := storage.Op{Cost: cost, At: 1, Limits: []storage.Limit{{Max: 10, Window: 1000}}, Lockout: []int64{5000}}
		calls := make([]*Call, 14)
		for i := range calls {
			calls[i] = &Call{Key: "key", Op: op}
		}
		s := newDistant(0)
		s.DoAll(calls, time.Minute)
		var state storage.State
		for i, call := range calls {
			var want storage.Result
			state, want = storage.Apply(state, op)
			got := resultOf(call)
			if a, b := got.Usages[0], want.Usages[0]; got.Allowed != want.Allowed || a.Remaining != b.Remaining || a.Wait != b.Wait {
				t.Errorf("cost %d, request %d: got %+v, want %+v", cost, i, got, want)
			}
		}
		if s.states["key"] != state || s.calls != 1 {
			t.Errorf("cost %d: %d calls left %x, want one that leaves %x", cost, s.calls, s.states["key"].Bytes(), state.Bytes())
		}
	}
}

func TestACallThatTimesOutBeforeItsWriteIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wrote atomic.Bool
		slowRead := New(Driver{Calls: 1, Run: func(b *Batch) {
			if b.Key() == "key" {
				time.Sleep(time.Minute)
				wrote.Store(b.Send())
			}
		}}, time.Second, func(error) {})
		call := &Call{Key: "key", Op: take}
		slowRead.Do(time.Second, call)
		time.Sleep(time.Hour)
		if !errors.Is(call.Err, ErrTimeout) || call.Sent || wrote.Load() {
			t.Errorf("got %+v, and the write went ahead: %v; want a timeout and no write", call.Answer, wrote.Load())
		}
	})
}
