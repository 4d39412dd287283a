// Package queue makes the callers of Wait take turns. Only the first in line for
// a key asks the counter. The others sleep, and fail early if they can already
// tell that their turn will come too late.
package queue

import (
	"container/list"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/storage"
)

var errTooLate = fmt.Errorf("limiter: the turn would come after the context's deadline: %w", context.DeadlineExceeded)

// Queue is the waiters of one limiter.
type Queue struct {
	mu    sync.Mutex
	lines map[uint64]*line
}

// line is those who wait for one key, under the same limits.
type line struct {
	behind    list.List // of *waiter
	unchecked *list.Element

	// first is the forecast after the first in line, and last after all who have been
	// checked. They are empty until the first in line has been refused.
	first, last forecast
	outdated    bool // someone has left since last was made
}

type waiter struct {
	claims   []claim
	deadline int64 // on the counter's clock, or 0
	turn     chan error
	place    *list.Element // nil once it has been told
}

var lines = sync.Pool{New: func() any { return new(line) }}

// Wait returns nil when d, a take, has been admitted. d then has the figures.
func (q *Queue) Wait(ctx context.Context, d *count.Decision, cost int) error {
	var deadline int64
	if at, has := ctx.Deadline(); has {
		deadline = d.Now + time.Until(at).Milliseconds()
	}
	var id uint64
	for i := range d.Parts {
		id = id*31 + d.Parts[i].Slot
	}
	l, w := q.join(id, d, deadline)
	if w != nil {
		if err := q.awaitTurn(ctx, id, l, w); err != nil {
			return err
		}
	}
	defer q.passOn(id, l)

	for {
		d.Counter.Again(d, d, storage.Take, cost)
		d.Counter.Try(ctx, d, false)
		if d.Outcome != core.Refused {
			return nil
		}
		wait := d.Lead.Result.RetryIn
		if deadline != 0 && d.Now+wait > deadline {
			return errTooLate
		}
		q.forecast(l, d)
		select {
		case <-time.After(time.Duration(wait) * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// join returns no waiter for the first in line.
func (q *Queue) join(id uint64, d *count.Decision, deadline int64) (*line, *waiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[id]
	if l == nil {
		if q.lines == nil {
			q.lines = map[uint64]*line{}
		}
		l = lines.Get().(*line)
		q.lines[id] = l
		return l, nil
	}
	w := &waiter{claims: claimsOf(d), deadline: deadline, turn: make(chan error, 1)}
	w.place = l.behind.PushBack(w)
	if l.unchecked == nil {
		l.unchecked = w.place
	}
	l.check()
	return l, w
}

func (q *Queue) awaitTurn(ctx context.Context, id uint64, l *line, w *waiter) error {
	select {
	case err := <-w.turn:
		return err
	case <-ctx.Done():
	}
	q.mu.Lock()
	if w.place != nil {
		l.tell(w, ctx.Err())
		l.outdated = true
	}
	q.mu.Unlock()
	if <-w.turn == nil { // its turn came at the same moment
		q.passOn(id, l)
	}
	return ctx.Err()
}

// tell takes w out of the line. A nil error makes it the first.
func (l *line) tell(w *waiter, err error) {
	if l.unchecked == w.place {
		l.unchecked = w.place.Next()
	}
	l.behind.Remove(w.place)
	w.place = nil
	w.turn <- err
}

func (q *Queue) passOn(id uint64, l *line) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l.first.states, l.outdated = nil, true
	if next := l.behind.Front(); next != nil {
		l.tell(next.Value.(*waiter), nil)
		return
	}
	delete(q.lines, id)
	l.last.states = nil
	lines.Put(l)
}

// forecast starts from the counts that refused d, the first in line.
func (q *Queue) forecast(l *line, d *count.Decision) {
	first := forecast{at: d.Now}
	for i := range d.Parts {
		first.states = append(first.states, d.Parts[i].Result.State)
	}
	first.at += d.Lead.Result.RetryIn // which covers a block
	first = first.after(claimsOf(d))

	q.mu.Lock()
	defer q.mu.Unlock()
	l.first = first
	l.check()
}

// check turns away the newcomers whose turn would come too late.
func (l *line) check() {
	for l.unchecked != nil && l.first.states != nil {
		w := l.unchecked.Value.(*waiter)
		if l.last.states == nil {
			l.recount()
		}
		next := l.last.after(w.claims)
		late := w.deadline != 0 && next.at > w.deadline
		switch {
		case late && l.outdated:
			l.recount()
		case late:
			l.tell(w, errTooLate)
		default:
			l.last, l.unchecked = next, l.unchecked.Next()
		}
	}
}

func (l *line) recount() {
	l.last, l.outdated = l.first, false
	for e := l.behind.Front(); e != l.unchecked; e = e.Next() {
		l.last = l.last.after(e.Value.(*waiter).claims)
	}
}
