package breaker

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var errGone = errors.New("gone")

// bench is a Breaker whose probes take 100 ms, and fail for the keys in gone.
type bench struct {
	*Breaker
	gone   sync.Map
	probes atomic.Int64
	mu     sync.Mutex
	news   []error
}

func newBench(gone ...string) *bench {
	b := new(bench)
	for _, key := range gone {
		b.gone.Store(key, true)
	}
	b.Breaker = New(func(key string) error {
		b.probes.Add(1)
		_, gone := b.gone.Load(key)
		time.Sleep(100 * time.Millisecond)
		if gone {
			return errGone
		}
		return nil
	}, func(cause error) {
		b.Suspect("", "") // would deadlock under the Breaker's lock
		b.probes.Add(-1)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.news = append(b.news, cause)
	})
	return b
}

func (b *bench) after(t *testing.T, d time.Duration, want string) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	if got := fmt.Sprint(b.Down("a") != nil, b.Down("b") != nil, b.news); got != want {
		t.Fatalf("a down, b down, news: got %s, want %s", got, want)
	}
}

func TestAGoodProbeClearsASuspicion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		s := b.Suspect("a", "key")
		b.Suspect("a", "other")
		b.after(t, 100*time.Millisecond, "false false []")
		b.Confirm(s, errGone)
		b.after(t, time.Hour, "false false []")
		if n := b.probes.Load(); n != 1 {
			t.Errorf("%d probes, want 1", n)
		}
	})
}

func TestATimeoutNeedNotWaitForTheProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench()
		b.Confirm(b.Suspect("a", "key"), errGone)
		if err := b.Down("a"); !errors.Is(err, ErrDown) || !errors.Is(err, errGone) {
			t.Errorf("the error is %v, want ErrDown with its cause", err)
		}
		b.after(t, 0, "true false [gone]")
		b.after(t, 200*time.Millisecond, "false false [gone <nil>]")
		time.Sleep(time.Second)
	})
}

func TestServersAreJudgedApartAndReportedTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench("on a", "on b")
		b.Suspect("a", "on a")
		b.after(t, 99*time.Millisecond, "false false []")
		b.after(t, time.Millisecond, "true false [gone]")
		b.after(t, 10*time.Second, "true false [gone]")
		if n := b.probes.Load(); n != 21 {
			t.Errorf("%d probes in ten seconds without requests, want 21", n)
		}
		b.Suspect("b", "on b")
		b.gone.Delete("on a")
		b.after(t, 600*time.Millisecond, "false true [gone]")
		b.gone.Delete("on b")
		b.after(t, 600*time.Millisecond, "false false [gone <nil>]")
		time.Sleep(time.Second)
		before := b.probes.Load()
		time.Sleep(time.Hour)
		if b.probes.Load() != before {
			t.Error("it probes a healthy store, want no more probes")
		}
	})
}
