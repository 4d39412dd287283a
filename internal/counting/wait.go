package counting

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
)

// longestSleep is how soon a waiter sees room that another instance has made.
const longestSleep = time.Second

var errTooLate = fmt.Errorf("limiter: the turn would come after the context's deadline: %w", context.DeadlineExceeded)

// waiters makes the callers of Wait take turns. Only the first in line asks for room.
type waiters struct {
	count atomic.Int64 // of lines
	mu    sync.Mutex
	lines map[uint64][]*line // by key
}

// line is those who wait for one key, under the same limits.
type line struct {
	limits []storage.Limit
	turns  list.List     // of chan struct{}, which is closed for the first
	room   chan struct{} // says that this process may have made room
}

// Wait takes cost from a key, when its turn comes.
func (l *Limiter) Wait(ctx context.Context, key core.Key, cost int, given []core.Limit) error {
	d := NewDecision()
	defer d.Free()
	if limited, err := l.prepareCall(ctx, d, storage.Take, key, cost, given); !limited {
		return err
	}
	if d.wantsSlots() {
		return errNoRelease
	}
	if err := l.awaitRoom(ctx, d, cost); err != nil {
		return err
	}
	return l.finish(ctx, d, new(core.Result))
}

// awaitRoom returns nil when d has an outcome other than a refusal.
func (l *Limiter) awaitRoom(ctx context.Context, d *Decision, cost int) error {
	_, hasDeadline := ctx.Deadline()
	if !l.waiters.hasLine(d) {
		if done, err := l.try(ctx, d, storage.Take, cost); done {
			return err
		}
	} else if hasDeadline || cost > 1 { // it may be one that can fail at once
		if _, err := l.try(ctx, d, storage.Peek, cost); err != nil {
			return err
		}
	}

	key := d.Local
	line, place := l.waiters.join(key, d.Op.Limits)
	defer l.waiters.leave(key, line, place)
	select {
	case <-place.Value.(chan struct{}):
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		if done, err := l.try(ctx, d, storage.Take, cost); done {
			return err
		}
		select {
		case <-time.After(min(time.Duration(d.Lead.Wait)*time.Microsecond, longestSleep)):
		case <-line.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// try reports whether to stop waiting.
func (l *Limiter) try(ctx context.Context, d *Decision, kind storage.Kind, cost int) (done bool, err error) {
	l.Again(d, d, kind, cost)
	d.Op.Lockout, d.fresh = nil, true // to wait is no offence
	if err := l.decideWithin(ctx, d); err != nil || d.Outcome != core.Refused {
		return true, err
	}
	if u := d.neverFits(); u != nil {
		return true, fmt.Errorf("limiter %q: a cost of %d can never fit a limit of %d", l.Name, cost, u.Size)
	}
	if deadline, has := ctx.Deadline(); has && time.Duration(d.Lead.Wait)*time.Microsecond > time.Until(deadline) {
		return true, errTooLate
	}
	return false, nil
}

func (w *waiters) find(key uint64, limits []storage.Limit) *line {
	for _, line := range w.lines[key] {
		if slices.Equal(line.limits, limits) {
			return line
		}
	}
	return nil
}

func (w *waiters) hasLine(d *Decision) bool {
	if w.count.Load() == 0 {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.find(d.Local, d.Op.Limits) != nil
}

func (w *waiters) join(key uint64, limits []storage.Limit) (*line, *list.Element) {
	w.mu.Lock()
	defer w.mu.Unlock()
	turn := make(chan struct{})
	joined := w.find(key, limits)
	if joined == nil {
		if w.lines == nil {
			w.lines = map[uint64][]*line{}
		}
		joined = &line{limits: slices.Clone(limits), room: make(chan struct{}, 1)}
		w.lines[key] = append(w.lines[key], joined)
		w.count.Add(1)
		close(turn)
	}
	return joined, joined.turns.PushBack(turn)
}

func (w *waiters) leave(key uint64, left *line, place *list.Element) {
	w.mu.Lock()
	defer w.mu.Unlock()
	wasFirst := left.turns.Front() == place
	left.turns.Remove(place)
	if next := left.turns.Front(); next != nil {
		if wasFirst {
			close(next.Value.(chan struct{}))
		}
		return
	}
	w.count.Add(-1)
	w.lines[key] = slices.DeleteFunc(w.lines[key], func(other *line) bool { return other == left })
	if len(w.lines[key]) == 0 {
		delete(w.lines, key)
	}
}

// wake has the first in each of a key's lines try again.
func (w *waiters) wake(key uint64) {
	if w.count.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, line := range w.lines[key] {
		select {
		case line.room <- struct{}{}:
		default:
		}
	}
}
