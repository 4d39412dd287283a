package shm

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	lockSpins = 100
	pidBits   = 32
)

// ErrStalled is the error for a lock that a living process does not give up.
var ErrStalled = errors.New("another Prefork child has stalled while updating shared memory")

var ownPID = uint64(os.Getpid())

// Lock is this process's handle on a lock in shared memory.
type Lock struct {
	// Word is in the shared memory. It has a count of turns above the holder's
	// process ID, which is 0 if the lock is free.
	Word *atomic.Uint64
	// Patience is how long one holder may keep the lock.
	Patience time.Duration
	// Changed, if set, is called with ErrStalled when a stall begins, and with nil when it ends.
	Changed func(error)

	stalledAt atomic.Uint64 // the Word that outlasted Patience, or 0
}

// Acquire waits for the lock, and reports whether it took it from a holder that has
// died. It fails if a living holder has stalled, and then fails at once until that
// one moves on. Without wait, it takes only a lock that is free.
func (l *Lock) Acquire(wait bool) (orphaned bool, err error) {
	var waitingFor uint64
	var since time.Time
	for tries := 0; ; tries++ {
		word := l.Word.Load()
		holder := uint32(word)
		stalled := word == l.stalledAt.Load()
		spins := tries < lockSpins && !stalled // to ask whether the holder lives takes a system call
		orphaned = holder != 0 && wait && !spins && !alive(int(holder))
		switch {
		case holder == 0 || orphaned:
			if l.stalledAt.Load() != 0 && l.stalledAt.Swap(0) != 0 {
				l.tell(nil)
			}
			if l.Word.CompareAndSwap(word, (word>>pidBits+1)<<pidBits|ownPID) {
				return orphaned, nil
			}
		case !wait || stalled:
			return false, ErrStalled
		case spins:
			runtime.Gosched()
		case word != waitingFor: // a busy lock is not a stalled one
			waitingFor, since = word, time.Now()
		case time.Since(since) < l.Patience:
			time.Sleep(50 * time.Microsecond)
		default:
			if l.stalledAt.Swap(word) == 0 {
				l.tell(ErrStalled)
			}
			return false, ErrStalled
		}
	}
}

// Release follows an Acquire that succeeded.
func (l *Lock) Release() { l.Word.Add(-ownPID) }

func (l *Lock) tell(cause error) {
	if l.Changed != nil {
		l.Changed(cause)
	}
}
