// Package clock has the limiter's clock, and its timers.
package clock

import (
	"sync/atomic"
	"time"
)

// In microseconds.
const (
	checkEvery = 100_000
	tolerance  = 50_000
)

var (
	started     = time.Now()
	startedNano = started.UnixNano()
	wall        follower
)

// Now returns Unix microseconds. It reads the monotonic clock, which is cheaper than
// the wall clock, and follows the wall clock when that steps.
func Now() int64 {
	steady := (startedNano + int64(time.Since(started))) / 1000
	if uint64(steady-wall.checkedAt.Load()) >= checkEvery {
		now := time.Now()
		wall.follow((startedNano+int64(now.Sub(started)))/1000, now.UnixMicro())
	}
	return steady + wall.offset.Load()
}

// Offset returns how far Now has moved to follow the wall clock.
func Offset() int64 { return wall.offset.Load() }

type follower struct{ offset, checkedAt atomic.Int64 }

// follow jumps forward at once. After a step back it runs at half speed until the
// wall clock has caught up, so that no count stays frozen meanwhile.
func (f *follower) follow(steady, wall int64) {
	elapsed := max(steady-f.checkedAt.Swap(steady), 0)
	offset := f.offset.Load()
	if right := wall - steady; right > offset+tolerance || right < offset-tolerance {
		f.offset.Store(max(right, offset-elapsed/2))
	}
}
