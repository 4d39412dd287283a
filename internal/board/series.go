package board

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
)

const (
	stripes     = 16
	steps       = 60
	stepSeconds = 5
	period      = steps * stepSeconds * time.Second
)

func stepOf(t time.Time) uint32 { return uint32(t.Unix() / stepSeconds) }

// column is a core.Outcome, or overruled.
type column uint8

const (
	// overruled counts requests that were counted as admitted, and then stopped.
	overruled = column(core.Unavailable) + 1
	columns   = overruled + 1
)

// series is five minutes of counts. It takes no lock, and a core adds to a stripe
// that it seldom shares. Each cell has its step above its count.
type series [stripes][steps][columns]atomic.Uint64

const countBits = 32

// A Pool gives a core back what it put there, so each settles on a stripe. The
// Prefork children start from different ones.
var (
	firstStripe = rand.Uint32()
	stripeCount atomic.Uint32
	stripeOfCPU = sync.Pool{New: func() any { return uint8((firstStripe + stripeCount.Add(1)) % stripes) }}
)

func ownStripe() uint8 {
	stripe := stripeOfCPU.Get()
	stripeOfCPU.Put(stripe)
	return stripe.(uint8)
}

func (s *series) add(stripe uint8, step uint32, c column) {
	cell := &s[stripe][step%steps][c]
	old := cell.Load()
	if uint32(old>>countBits) != step {
		cell.CompareAndSwap(old, uint64(step)<<countBits) // if this fails, another has done it
	}
	cell.Add(1)
}

// counts is one column of a series, oldest first.
type counts [steps]int64

func (s *series) read(now uint32, c column) (out counts) {
	for i := range out {
		step := now - steps + 1 + uint32(i)
		for stripe := range s {
			cell := s[stripe][step%steps][c].Load()
			if uint32(cell>>countBits) == step {
				out[i] += int64(uint32(cell))
			}
		}
	}
	return out
}

func (s *series) total(now uint32, outcome core.Outcome) (sum int64) {
	for _, n := range s.read(now, column(outcome)) {
		sum += n
	}
	return sum
}

// finallyAdmitted is the requests that no limiter stopped.
func (s *series) finallyAdmitted(now uint32) (out counts) {
	admitted, dryRun := s.read(now, column(core.Admitted)), s.read(now, column(core.WouldRefuse))
	stopped := s.read(now, overruled)
	var owed int64 // a request may be stopped a step after it was first counted
	for i := steps - 1; i >= 0; i-- {
		left := admitted[i] + dryRun[i] - stopped[i] - owed
		out[i], owed = max(left, 0), max(-left, 0)
	}
	return out
}
