// Package traffic counts one process's requests and refusals over the last five
// minutes, in fixed memory and with no allocation.
package traffic

import (
	"sync"
	"sync/atomic"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/board/fleet"
)

const (
	stripes = 16
	steps   = fleet.Steps
)

// Column is a core.Outcome, or one of these.
type Column uint8

const (
	// Overruled counts requests that were counted as admitted, and then stopped.
	Overruled = Column(core.Unavailable) + 1 + iota
	// Unlimited counts requests that passed because they had no limit.
	Unlimited
	columns
)

// Series is five minutes of counts. It takes no lock, and a core adds to a stripe
// that it seldom shares. Each cell has its step above its count.
type Series [stripes][steps][columns]atomic.Uint64

const countBits = 32

// A Pool gives a core back what it put there, so each settles on a stripe.
var (
	stripeCount atomic.Uint32
	stripeOfCPU = sync.Pool{New: func() any { return uint8(stripeCount.Add(1) % stripes) }}
)

// OwnStripe returns the stripe for this core to add to.
func OwnStripe() uint8 {
	stripe := stripeOfCPU.Get()
	stripeOfCPU.Put(stripe)
	return stripe.(uint8)
}

// Add counts one.
func (s *Series) Add(stripe uint8, step uint32, c Column) {
	cell := &s[stripe][step%steps][c]
	old := cell.Load()
	if uint32(old>>countBits) != step {
		cell.CompareAndSwap(old, uint64(step)<<countBits) // if this fails, another has done it
	}
	cell.Add(1)
}

// Read returns a column.
func (s *Series) Read(now uint32, c Column) (out fleet.Bars) {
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

// Total returns the sum of a column.
func (s *Series) Total(now uint32, c Column) (sum int64) {
	for _, n := range s.Read(now, c) {
		sum += n
	}
	return sum
}

// FinallyAdmitted returns the requests that no limiter stopped.
func (s *Series) FinallyAdmitted(now uint32) (out fleet.Bars) {
	admitted, dryRun := s.Read(now, Column(core.Admitted)), s.Read(now, Column(core.WouldRefuse))
	stopped := s.Read(now, Overruled)
	var owed int64 // a request may be stopped a step after it was first counted
	for i := steps - 1; i >= 0; i-- {
		left := admitted[i] + dryRun[i] - stopped[i] - owed
		out[i], owed = max(left, 0), max(-left, 0)
	}
	return out
}
