package shm

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	lockSpins    = 100
	lockPatience = 100 * time.Millisecond
	pidBits      = 32
)

// Lock guards shared memory whose contents may be a little wrong after a process
// has died in the middle of a change.
type Lock struct {
	// word is in the shared memory. It has a count of turns above the holder's
	// process ID, which is 0 if the lock is free.
	word *atomic.Uint64
	pid  uint64

	local     sync.Mutex // so that only one goroutine spins
	stalledAt uint64     // the word that outlasted our patience
}

// NewLock returns this process's handle on the lock in word.
func NewLock(word *atomic.Uint64) *Lock { return &Lock{word: word, pid: uint64(os.Getpid())} }

// TryLock waits for the lock, and takes it from a holder that has died. It fails
// if a living holder has stalled, and then fails at once until that one moves on.
func (l *Lock) TryLock() bool {
	l.local.Lock()
	var waitingFor uint64
	var since time.Time
	for tries := 0; ; tries++ {
		word := l.word.Load()
		holder := uint32(word)
		spins := tries < lockSpins && word != l.stalledAt
		switch {
		case holder == 0 || !spins && !Alive(int(holder)):
			if l.word.CompareAndSwap(word, (word>>pidBits+1)<<pidBits|l.pid) {
				return true
			}
		case spins:
			runtime.Gosched()
		case word == l.stalledAt:
			l.local.Unlock()
			return false
		case word != waitingFor:
			waitingFor, since = word, time.Now()
		case time.Since(since) < lockPatience:
			time.Sleep(50 * time.Microsecond)
		default:
			l.stalledAt = word
		}
	}
}

// Unlock follows a TryLock that succeeded.
func (l *Lock) Unlock() {
	l.word.Add(-l.pid)
	l.local.Unlock()
}
