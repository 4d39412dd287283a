package shm

import (
	"os/exec"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestLockIsTakenFromTheDead(t *testing.T) {
	gone := exec.Command("true")
	if err := gone.Run(); err != nil {
		t.Fatal(err)
	}
	var word atomic.Uint64
	word.Store(uint64(gone.Process.Pid))
	lock := Lock{Word: &word}
	if orphaned, err := lock.Acquire(true); !orphaned || err != nil {
		t.Errorf("got %v, %v; want the lock of a process that has ended, marked as orphaned", orphaned, err)
	}
}

func TestStalledHolderIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var word atomic.Uint64
		holder, waiter, start := &Lock{Word: &word}, &Lock{Word: &word, Patience: 100 * time.Millisecond}, time.Now()
		takes := func(l *Lock) bool {
			_, err := l.Acquire(true)
			return err == nil
		}
		if !takes(holder) || takes(waiter) || takes(waiter) || time.Since(start) != waiter.Patience {
			t.Fatalf("after %v the word is %x, want the holder to keep the lock, and the waiter to wait its patience out once", time.Since(start), word.Load())
		}
		holder.Release()
		if !takes(waiter) {
			t.Error("want the lock to be free again")
		}
	})
}
