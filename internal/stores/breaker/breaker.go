// Package breaker knows whether a store is down, so that requests stop waiting
// for it. Each server of a Redis cluster or Ring is judged by itself.
//
// A call that fails, or is slow, starts a probe. A probe that succeeds shows
// that the trouble was the call's or its key's. One that fails starts an outage,
// which lasts until a later probe succeeds.
package breaker

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/clock"
)

const probeEvery = 500 * time.Millisecond

// ErrDown is wrapped by the error for a call that was not sent.
var ErrDown = errors.New("the store is down")

// Breaker is the health of one store.
type Breaker struct {
	probe   func(key string) error
	changed func(error)

	down atomic.Pointer[map[string]error] // by server, nil if all are up; replaced and never changed

	mu       sync.Mutex
	suspects map[string]*Suspicion // by server
	told     chan struct{}         // closed when the last call of changed has returned
}

// Suspicion lasts from a server's first slow or failed call until a probe succeeds.
type Suspicion struct {
	server, key string
	down        error
}

// New returns a Breaker. probe must write to the server that holds key, because
// a full or read-only Redis still answers reads. changed is called with the
// cause when the store goes down, and with nil when it is back.
func New(probe func(key string) error, changed func(error)) *Breaker {
	return &Breaker{probe: probe, changed: changed, suspects: map[string]*Suspicion{}}
}

// AnyDown reports whether any server is down.
func (b *Breaker) AnyDown() bool { return b.down.Load() != nil }

// Down returns an error if server is down.
func (b *Breaker) Down(server string) error {
	if down := b.down.Load(); down != nil {
		return (*down)[server]
	}
	return nil
}

// Suspect probes the server that holds key, unless it is under suspicion already.
func (b *Breaker) Suspect(server, key string) *Suspicion {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.suspects[server]
	if s == nil {
		s = &Suspicion{server: server, key: key}
		b.suspects[server] = s
		go b.check(s)
	}
	return s
}

// Confirm starts an outage, unless a probe has succeeded since s began.
func (b *Breaker) Confirm(s *Suspicion, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.suspects[s.server] != s || s.down != nil {
		return
	}
	s.down = fmt.Errorf("%w: %w", ErrDown, cause)
	b.publish(cause)
	b.checkLater(s)
}

func (b *Breaker) check(s *Suspicion) {
	if err := b.probe(s.key); err != nil {
		b.Confirm(s, err)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.suspects[s.server] == s {
		delete(b.suspects, s.server)
		b.publish(nil)
	}
}

// checkLater does not wait for earlier probes, whose connections may be dead.
func (b *Breaker) checkLater(s *Suspicion) {
	clock.WhileUsed(b, probeEvery, func(b *Breaker) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.suspects[s.server] == s {
			go b.check(s)
			b.checkLater(s)
		}
	})
}

// publish makes a change visible, and reports the start or the end of an outage.
func (b *Breaker) publish(cause error) {
	down := map[string]error{}
	for server, s := range b.suspects {
		if s.down != nil {
			down[server] = s.down
		}
	}
	wasDown := b.AnyDown()
	if len(down) == 0 {
		b.down.Store(nil)
	} else {
		b.down.Store(&down)
	}
	if wasDown != b.AnyDown() {
		b.tell(cause)
	}
}

// tell runs the app's code in order, with no lock held and no request waiting.
func (b *Breaker) tell(cause error) {
	earlier, told := b.told, make(chan struct{})
	b.told = told
	go func() {
		defer close(told)
		if earlier != nil {
			<-earlier
		}
		b.changed(cause)
	}()
}
