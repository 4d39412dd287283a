package board

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
)

const (
	maxLimiters = 512
	stripes     = 16
	steps       = 60
	step        = 5 * time.Second
	outcomes    = int(core.Unavailable) + 1
)

// limiterStats is one limiter's traffic. Requests add to a stripe that their
// core seldom shares, and the first of each second moves the stripes into history.
type limiterStats struct {
	stripes [stripes]struct {
		counts [outcomes]atomic.Int64
		_      [128 - 8*outcomes]byte
	}
	// second is that of the last request without and with a limit, which spares
	// most of them the clock and the lock. LimitFunc gives none without a key.
	second   [2]atomic.Int64
	down     atomic.Bool
	failedAt atomic.Int64 // 1 + the step of the last failed call

	mu      sync.Mutex
	step    int64 // that the stripes belong to
	history [steps][outcomes]int64
	backend string
	limit   core.Limit // of a recent request
}

// A Pool gives a core back what it put there, so each settles on a stripe.
var (
	stripeCount atomic.Uint32
	stripeOfCPU = sync.Pool{New: func() any { return uint8(stripeCount.Add(1) % stripes) }}
)

func (d *Board) now() int64 { return int64(time.Since(d.started) / step) }

// OnDecision implements limiter.Observer.
func (d *Board) OnDecision(e core.Decision) {
	if s := d.statsFor(e.Limiter); s != nil {
		if last, second := &s.second[min(e.Window, 1)], e.Time.Unix(); last.Load() != second {
			s.mu.Lock()
			s.advance(d.now())
			if s.backend = e.Backend; e.Window > 0 {
				s.limit = core.Limit{Max: e.Limit, Window: e.Window}
			}
			last.Store(second)
			s.mu.Unlock()
		}
		stripe := stripeOfCPU.Get()
		s.stripes[stripe.(uint8)].counts[e.Outcome].Add(1)
		stripeOfCPU.Put(stripe)
	}
	if e.Outcome == core.Refused || e.Outcome == core.WouldRefuse {
		d.refused(&e)
	}
}

// OnStorage implements limiter.Observer.
func (d *Board) OnStorage(e core.StorageEvent) {
	switch s := d.statsFor(e.Limiter); {
	case s == nil:
	case e.Kind == core.StorageFailed:
		s.failedAt.Store(d.now() + 1)
	default:
		s.down.Store(e.Kind == core.StorageDown)
		s.failedAt.Store(0)
	}
}

// statsFor returns nil once there are too many limiters.
func (d *Board) statsFor(name string) *limiterStats {
	known := *d.byName.Load()
	if s := known[name]; s != nil || len(known) == maxLimiters {
		return s
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	grown := maps.Clone(*d.byName.Load())
	if grown[name] == nil && len(grown) < maxLimiters {
		grown[name] = new(limiterStats)
		d.byName.Store(&grown)
	}
	return grown[name]
}

// advance moves the stripes into history, and starts the step now.
func (s *limiterStats) advance(now int64) {
	last := s.step
	for i := range s.stripes {
		for outcome := range outcomes {
			s.history[last%steps][outcome] += s.stripes[i].counts[outcome].Swap(0)
		}
	}
	for next := last + 1; next <= min(now, last+steps); next++ {
		s.history[next%steps] = [outcomes]int64{}
	}
	s.step = max(now, last)
}
