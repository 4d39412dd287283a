package count_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/storage"
)

const (
	instances = 3
	// Key i belongs to instance i alone. The keys after those are shared.
	keys    = instances + 2
	limit   = 40
	timeout = time.Second
)

type weather int

const (
	calm     weather = iota
	refusing         // calls fail at once, and do nothing
	stalling         // calls run when the stall ends, however late
	dropping         // calls run, and their replies are lost
	silent           // calls vanish
	weathers
)

var quiet = &report.Log{Warnf: func(string, ...any) {}, Infof: func(string, ...any) {}}

type stormyStore struct {
	mu      sync.Mutex
	weather weather
	over    chan struct{}
	states  map[string]storage.State
	lost    map[string]int64 // the cost of calls that had no reply
}

// client is one instance's own connection.
type client struct{ *stormyStore }

func (s *client) Apply(ctx context.Context, key string, op storage.Op) (storage.Result, error) {
	s.mu.Lock()
	now, over := s.weather, s.over
	if now >= dropping && op.Kind != storage.Peek {
		s.lost[key] += op.Cost
	}
	s.mu.Unlock()
	switch now {
	case refusing:
		return storage.Result{}, errors.New("connection refused")
	case silent:
		<-ctx.Done()
		return storage.Result{}, ctx.Err()
	case stalling:
		<-over
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	state, res := storage.Apply(s.states[key], op)
	s.states[key] = state
	if now == dropping {
		return storage.Result{}, io.EOF
	}
	return res, nil
}

func (s *stormyStore) set(w weather) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.over)
	s.weather, s.over = w, make(chan struct{})
}

// simulation holds three instances to a model that only adds up what was admitted.
type simulation struct {
	*testing.T
	random   *rand.Rand
	store    *stormyStore
	counters [instances]*count.Counter

	mu    sync.Mutex
	used  [keys]int64            // admitted and not refunded
	alone [instances][keys]int64 // the part of that from this outage
}

func (s *simulation) pick() (instance, key int) {
	instance, key = s.random.IntN(instances), s.random.IntN(keys)
	if key < instances {
		instance = key
	}
	return instance, key
}

func (s *simulation) rule(instance int) []limits.Rule {
	return []limits.Rule{{Op: storage.Op{Max: limit, Window: 24 * time.Hour.Milliseconds(), Sliding: s.counters[instance].Sliding}}}
}

func (s *simulation) count(instance, key int, kind storage.Kind, cost int) *count.Decision {
	d := new(count.Decision)
	s.counters[instance].Prepare(d, kind, []byte{byte(key)}, s.rule(instance), cost)
	s.counters[instance].Count(context.Background(), d)
	return d
}

func (s *simulation) note(instance, key int, amount int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used[key] += amount
	s.alone[instance][key] += amount
}

// calmSpell checks each answer against the model.
func (s *simulation) calmSpell() {
	for range 40 {
		instance, key := s.pick()
		if s.random.IntN(12) == 0 {
			s.count(instance, key, storage.Reset, 1)
			s.used[key] = 0
			continue
		}
		cost := 1 + s.random.Int64N(3)
		d := s.count(instance, key, storage.Take, int(cost))
		if fits := s.used[key]+cost <= limit; d.Lead.Source != count.FromStore || fits != (d.Outcome == core.Admitted) {
			s.Fatalf("key %d has used %d, and a take of %d got %+v", key, s.used[key], cost, d)
		}
		if s.random.IntN(3) == 0 {
			d.Refund()
		} else if d.Outcome == core.Admitted {
			s.used[key] += cost
		}
	}
}

// storm sends overlapping requests. Some began before it, and some end after it.
func (s *simulation) storm(w weather) {
	var requests sync.WaitGroup
	request := func(since time.Duration) {
		instance, key := s.pick()
		cost, refunded := 1+s.random.IntN(3), s.random.IntN(2) == 0
		work := time.Duration(s.random.IntN(3000)) * time.Millisecond
		requests.Go(func() {
			start := time.Now()
			d := s.count(instance, key, storage.Take, cost)
			if waited := time.Since(start); waited > 2*timeout || since > 3*timeout && waited > 0 {
				s.Errorf("%v into the storm, a request waited %v", since, waited)
			}
			time.Sleep(work)
			if refunded {
				d.Refund()
			} else if d.Outcome == core.Admitted {
				s.note(instance, key, int64(cost))
			}
		})
		synctest.Wait()
	}
	for range 5 {
		request(0)
	}
	s.store.set(w)
	for instance := range instances { // so that each meets the storm as it begins
		requests.Go(func() { s.count(instance, keys, storage.Peek, 1) })
	}
	start := time.Now()
	for length := time.Duration(s.random.IntN(6000)) * time.Millisecond; time.Since(start) < length; {
		request(time.Since(start))
		time.Sleep(time.Duration(s.random.IntN(300)) * time.Millisecond)
	}
	s.store.set(calm)
	for range s.random.IntN(10) {
		request(0)
		time.Sleep(100 * time.Millisecond)
	}
	requests.Wait()
}

// resetInAnOutage forgives what its own instance admitted meanwhile, and no more.
func (s *simulation) resetInAnOutage() {
	s.alone = [instances][keys]int64{}
	s.store.set(refusing)
	for range 20 {
		instance, key := s.pick()
		if s.random.IntN(5) > 0 {
			if s.count(instance, key, storage.Take, 1).Outcome == core.Admitted {
				s.note(instance, key, 1)
			}
		} else if s.count(instance, key, storage.Reset, 1).Err == nil {
			s.Fatal("a reset that did not reach the store has no error")
		} else {
			s.note(instance, key, -s.alone[instance][key])
		}
	}
	s.store.set(calm)
}

// compare wants the store to be right by itself, three seconds after its return.
func (s *simulation) compare(w weather) {
	time.Sleep(3 * time.Second)
	synctest.Wait()
	for key := range keys {
		var d count.Decision
		s.counters[0].Prepare(&d, storage.Peek, []byte{byte(key)}, s.rule(0), 0)
		s.store.mu.Lock()
		stored, slack := s.store.states[d.Parts[0].Hash.Stored("")].Count, s.store.lost[d.Parts[0].Hash.Stored("")]
		delete(s.store.lost, d.Parts[0].Hash.Stored(""))
		s.store.mu.Unlock()
		if key < instances {
			slack = 0 // the count shows what became of a lost call
		}
		if stored < s.used[key]-slack || stored > s.used[key]+slack {
			s.Fatalf("after weather %d, key %d: the store has %d, want %d give or take %d", w, key, stored, s.used[key], slack)
		}
		s.used[key] = stored
	}
}

func TestThreeInstancesThroughStorms(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &simulation{T: t, random: rand.New(rand.NewPCG(seed, 10))}
				s.store = &stormyStore{over: make(chan struct{}), states: map[string]storage.State{}, lost: map[string]int64{}}
				for i := range s.counters {
					s.counters[i] = count.Open(count.Options{
						Custom: &client{s.store}, Sliding: seed%2 == 0, MaxKeys: 100, Timeout: timeout, Log: quiet,
						Policy: []core.Policy{core.FailLocal, core.FailLocal, core.FailOpen, core.FailClosed}[seed/2%4],
					})
				}
				for range 10 {
					s.calmSpell()
					w := weather(s.random.IntN(int(weathers)))
					if w != calm {
						s.storm(w)
					} else if s.counters[0].Policy != core.FailClosed {
						s.resetInAnOutage()
					}
					s.compare(w)
				}
			})
		})
	}
}
