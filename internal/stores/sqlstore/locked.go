package sqlstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// longWait is longer than a row stays locked by instances that work.
	longWait = 250 * time.Millisecond
	// shortWait is for each step of the search, once some row is known to be locked.
	shortWait = 10 * time.Millisecond
)

// lockedRows keeps a row that stays locked from holding up other keys. The keys of
// a batch that timed out are suspects. While there are any, a goroutine tries
// them, and each batch tries its own keys before it counts.
type lockedRows struct {
	// await fails as contended if one of the keys stays locked for the wait.
	await func(ctx context.Context, keys []string, wait, timeout time.Duration) error

	mu       sync.Mutex
	suspects map[string]bool // true once the row was found locked
}

func (l *lockedRows) any() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.suspects) > 0
}

// without returns the keys that are not known to be locked.
func (l *lockedRows) without(keys []string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(keys, func(key string) bool { return l.suspects[key] })
}

// suspect adds keys, and says whether they were found locked.
func (l *lockedRows) suspect(keys []string, locked bool, timeout time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.suspects) == 0 && len(keys) > 0 {
		l.suspects = map[string]bool{}
		go l.watch(timeout)
	}
	for _, key := range keys {
		l.suspects[key] = l.suspects[key] || locked
	}
}

// watch ends when no suspect is left. If the database fails, none is.
func (l *lockedRows) watch(timeout time.Duration) {
	for left := true; left; {
		l.mu.Lock()
		keys := slices.Sorted(maps.Keys(l.suspects))
		l.mu.Unlock()
		locked := l.find(context.Background(), keys, timeout)

		l.mu.Lock()
		for _, key := range keys {
			delete(l.suspects, key)
		}
		for _, key := range locked {
			l.suspects[key] = true
		}
		left = len(l.suspects) > 0
		l.mu.Unlock()
		time.Sleep(longWait)
	}
}

// find returns those of the sorted keys whose rows stay locked.
func (l *lockedRows) find(ctx context.Context, keys []string, timeout time.Duration) []string {
	if len(keys) == 0 || !contended(l.await(ctx, keys, min(longWait, timeout/4), timeout)) {
		return nil
	}
	return l.narrow(ctx, keys, timeout)
}

// narrow halves keys, of which some are locked. It tries a single key once more,
// in case that was only busy.
func (l *lockedRows) narrow(ctx context.Context, keys []string, timeout time.Duration) (locked []string) {
	for half := range slices.Chunk(keys, (len(keys)+1)/2) {
		if !contended(l.await(ctx, half, shortWait, timeout)) {
			continue
		}
		if len(keys) == 1 {
			return keys
		}
		locked = append(locked, l.narrow(ctx, half, timeout)...)
	}
	return locked
}
