package simulation

import (
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/custom"
	"github.com/limiter/limiter/storage"
)

type weather int

const (
	calm       weather = iota
	refusing           // calls fail at once, and do nothing
	stalling           // calls run when the stall ends, however late
	dropping           // calls run, and their replies are lost
	silent             // calls vanish
	restarting         // one call runs and loses its reply, and then the store refuses
	weathers
)

// store keeps its records through any weather.
type store struct {
	joins bool // it can make several takes as one

	mu      sync.Mutex
	weather weather
	relapse weather // for the next payment of a debt in calm
	over    chan struct{}
	states  map[string]storage.State
	written map[string]time.Time // by the clock of the last change
	doubts  map[string]*doubt
	purses  int // that were paid for
}

// doubt adds up the calls for one key that were sent and got no answer.
type doubt struct {
	calls       int
	taken       int64 // by those that ran
	missed      int64 // takes and charges that had no effect
	notRefunded int64
}

func newStore(joins bool) *store {
	return &store{joins: joins, over: make(chan struct{}), states: map[string]storage.State{}, written: map[string]time.Time{}, doubts: map[string]*doubt{}}
}

// connectWhile returns a client for an instance that can die.
func (s *store) connectWhile(alive *bool) storage.Counter {
	run := func(b *batch.Batch) {
		s.mu.Lock()
		dead := !*alive
		s.mu.Unlock()
		if !dead { // its calls find nothing and change nothing, so that it has no debts to go on sending
			s.run(b, 0)
		}
	}
	return &custom.Batched{Label: "simulated", Driver: batch.Driver{Calls: 1, Joins: s.joins, Run: run}, CachesRefusals: true}
}

func (s *store) cutOff(alive *bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*alive = false
}

// connect returns one instance's own client, whose clock is ahead by skew.
func (s *store) connect(skew time.Duration) storage.Counter {
	run := func(b *batch.Batch) { s.run(b, skew.Microseconds()) }
	return &custom.Batched{Label: "simulated", Driver: batch.Driver{Calls: 1, Joins: s.joins, Run: run}}
}

func (s *store) run(b *batch.Batch, skew int64) {
	entries := b.Entries()
	s.mu.Lock()
	now, over := s.weather, s.over
	if now == calm && entries[0].Op.Guessed {
		now, s.relapse = s.relapse, calm
	}
	if now == restarting {
		now, s.weather = dropping, refusing
	}
	s.mu.Unlock()
	if now == refusing || !b.Send() {
		b.Fail(errors.New("connection refused"))
		return
	}
	switch now {
	case stalling:
		<-over
	case silent:
		<-b.Context().Done()
	}
	unanswered := now == dropping || b.Context().Err() != nil
	for len(entries) > 0 {
		group := batch.Group(entries)
		entries = entries[len(group):]
		s.applyGroup(group, skew, now != silent, unanswered)
	}
	if unanswered {
		b.Lose(io.EOF)
	}
}

func (s *store) applyGroup(group []batch.Entry, skew int64, runs, unanswered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fits := make([]bool, len(group))
	for i := range group {
		e := &group[i]
		e.Op.Shift(skew)
		e.Skew, e.Found = skew, s.states[e.Key]
		_, res := storage.Apply(e.Found, e.Op)
		fits[i] = res.Allowed
	}
	for i := range group {
		vetoed := fits[i] && slices.Contains(fits, false)
		s.apply(&group[i], runs && !vetoed, unanswered)
	}
}

func (s *store) apply(e *batch.Entry, runs, unanswered bool) {
	next, res := storage.Apply(e.Found, e.Op)
	if runs && next != e.Found {
		s.states[e.Key], s.written[e.Key] = next, time.UnixMicro(e.Op.At)
	}
	if last := len(e.Op.Limits) - 1; e.Op.Kind == storage.Take && res.Allowed && e.Op.Limits[last].IsPrepaid() {
		s.purses++
	}
	if !unanswered {
		return
	}
	if s.doubts[e.Key] == nil {
		s.doubts[e.Key] = new(doubt)
	}
	d, requests := s.doubts[e.Key], 1+e.Op.Repeats
	d.calls++
	if e.Op.Kind == storage.Take && runs {
		d.taken += requests * e.Op.Cost
	}
	if e.Op.Kind == storage.Take && (!runs || !res.Allowed) {
		d.missed += requests * e.Op.Cost
	}
	for _, change := range e.Op.Changes {
		if !runs && change.Limit.Algorithm == storage.Calendar {
			d.missed += requests * max(change.Amount, 0)
			d.notRefunded += requests * max(-change.Amount, 0)
		}
	}
}

func (s *store) set(w weather) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.over)
	s.weather, s.over = w, make(chan struct{})
}

func (s *store) setRelapse(w weather) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.relapse = w
}

// takeWritten returns when a key was changed, or the zero Time if it has not been since the last call.
func (s *store) takeWritten(key string) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.written, key)
	return s.written[key]
}

// takeDoubt returns what was in doubt for a key since the last time.
func (s *store) takeDoubt(key string) (d doubt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doubts[key] != nil {
		d = *s.doubts[key]
	}
	delete(s.doubts, key)
	return d
}
