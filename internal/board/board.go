// Package board is the dashboard, for either Fiber. A request starts at Server.Serve.
//
// Each limiter sends its events to a tap, and an entry is that with the limiter's present
// setup. The page's figures are a view: this process's report, merged with the others'.
// What an operator types is a query. It leads to records, each of which has a standing
// and can be changed by an order.
package board

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/board/traffic"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/watch"
)

const maxLimiters = 512

// Board is all that the page shows. Its memory does not grow with traffic.
type Board struct {
	logger *slog.Logger // nil for the default
	sharing
	blocks fleet.Blocks

	requests traffic.Series
	refusals traffic.Refusals
	health   health

	mu       sync.Mutex
	taps     []*tap
	unlisted atomic.Int64 // limiters past maxLimiters

	forwarded sync.Map // *tap by name, see OnDecision
	overflow  *tap     // for all that are not listed
}

// New returns an empty Board, and does not wait for store. store and logger may be nil.
// prefork says that this process is a Prefork child.
func New(store getset.Store, logger *slog.Logger, prefork bool) *Board {
	b := &Board{logger: logger}
	b.overflow = &tap{board: b}
	b.share(store, prefork)
	return b
}

func (b *Board) log() *slog.Logger { return cmp.Or(b.logger, slog.Default()) }

// Watch makes b a watch.Watcher.
func (b *Board) Watch(limiter watch.Limiter) watch.Tap {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := b.list(limiter.Describe, limiter)
	if t == b.overflow {
		b.unlisted.Add(1)
	}
	return t
}

// list needs b.mu. limiter is nil if it is known only by its events.
func (b *Board) list(describe func() watch.Description, limiter watch.Limiter) *tap {
	if len(b.taps) == maxLimiters {
		return b.overflow
	}
	site, twins := describe().Site, 0
	for _, other := range b.taps {
		if other.site == site {
			twins++
		}
	}
	id := keyhash.Sum(fmt.Append(nil, twins, " ", site)).Bits()
	t := &tap{board: b, site: site, id: keyhash.Short(id).String(), describe: describe, limiter: limiter}
	b.taps = append(b.taps, t)
	return t
}

// entry is a limiter and how it is set up at this moment.
type entry struct {
	*tap
	watch.Description
}

func (b *Board) entries() (entries []entry) {
	b.mu.Lock()
	taps := slices.Clone(b.taps)
	b.mu.Unlock()
	for _, t := range taps {
		entries = append(entries, entry{t, t.describe()})
	}
	return entries
}

// obstacle says why a limiter cannot be asked about keys, or is "".
func (e *entry) obstacle() string {
	switch {
	case e.Off:
		return "it is off"
	case e.limiter == nil:
		return "its events come through another Observer"
	case e.Store.ID == nil:
		return "it has no name, and has had no request here"
	}
	return ""
}
