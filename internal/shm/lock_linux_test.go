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
	if !NewLock(&word).TryLock() {
		t.Error("the lock stays with a process that has ended")
	}
}

func TestStalledHolderIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var word atomic.Uint64
		holder, waiter, start := NewLock(&word), NewLock(&word), time.Now()
		if !holder.TryLock() || waiter.TryLock() || waiter.TryLock() || time.Since(start) != lockPatience {
			t.Fatalf("after %v the word is %x", time.Since(start), word.Load())
		}
		holder.Unlock()
		if !waiter.TryLock() {
			t.Error("the lock is not free again")
		}
	})
}
