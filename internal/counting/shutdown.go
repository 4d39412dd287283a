package counting

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/limiter/limiter/internal/stores/registry"
)

const (
	payAgainAfter = 50 * time.Millisecond
	// groupPatience is how long an app that shuts down waits for its stores.
	groupPatience = 2 * time.Second
)

// Shutdown frees l's slots and its prepaid units. Then it pays its debts, and waits for OnThreshold and its dashboards, until ctx ends.
func (l *Limiter) Shutdown(ctx context.Context) error {
	l.eachLease(func(h *Hold) { h.moveSlots(false) })
	defer l.flushTaps(ctx)
	for {
		l.prepay.closeAll() // each time, since a call that was under way may have filled a purse
		runWithin(ctx, l.payDebts)
		left := l.unfinished()
		if left == "" {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("limiter %q: %s: %w", l.Name, left, context.Cause(ctx))
		}
		select {
		case <-time.After(payAgainAfter):
		case <-ctx.Done():
		}
	}
}

func (l *Limiter) payDebts() {
	if debts := l.store.Ledger; debts != nil && debts.Owing() > 0 {
		debts.PayAll()
	}
}

// unfinished says what would be lost if the process ended now.
func (l *Limiter) unfinished() string {
	switch debts := l.store.Ledger; {
	case l.calls.running.Load() > 0:
		return "the store has yet to answer a Settle, a return of prepaid units or a call whose context ended"
	case debts != nil && debts.Owing() > 0:
		return fmt.Sprintf("the store still lacks the counts, blocks or freed slots of %d keys", debts.Owing())
	case l.notices.running.Load() > 0:
		return "OnThreshold has not returned"
	}
	return ""
}

// Group is the limiters of one app. It keeps none of them alive.
type Group struct{ limiters registry.List[Limiter] }

// Add takes a limiter that is open, if it can have anything to hand back. It reports
// whether that is the first.
func (g *Group) Add(l *Limiter) (first bool) {
	if l.store.Ledger == nil && l.thresholds == nil {
		return false
	}
	return g.limiters.Add(l)
}

// Shutdown shuts them all down at once, and logs what was left.
func (g *Group) Shutdown() {
	ctx, cancel := context.WithTimeout(context.Background(), groupPatience)
	defer cancel()
	var wg sync.WaitGroup
	for _, l := range g.limiters.Live() {
		wg.Go(func() {
			if err := l.Shutdown(ctx); err != nil {
				l.options.Log.Warn("at shutdown: %v", err)
			}
		})
	}
	wg.Wait()
}
