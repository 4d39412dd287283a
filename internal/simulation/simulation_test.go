package simulation

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/standalone"
	"github.com/limiter/limiter/storage"
)

const (
	timeout    = time.Second
	slotWindow = time.Minute
	keys       = 8
)

// instance is one process, with a Config and a clock of its own.
type instance struct {
	*standalone.Limiter
	number int
	config standalone.Config
	skew   time.Duration
}

func (in *instance) now() time.Time { return time.Now().UTC().Add(in.skew) }

// plan returns a key's limits, which differ from one instance to the next.
func (in *instance) plan(key int) []standalone.Limit {
	n := in.number
	window := standalone.Limit{Max: 8 + n, Window: 10 * time.Second}
	bucket := standalone.Limit{Max: 4 << n, Window: 10 * time.Second, Burst: 10 - n}
	day := standalone.Limit{Max: 60 + 10*n, Period: standalone.Day}
	slots := standalone.Limit{Max: 2 + n%2, InFlight: true, Window: slotWindow}
	month := standalone.Limit{Max: 100_000, Period: standalone.Month}
	return [keys][]standalone.Limit{
		{window}, {bucket}, {day}, {slots}, {month}, {month, window}, {month, bucket, slots},
		[]standalone.Limit{month, {Max: 20, Window: time.Duration(20+n/2) * time.Second}, window, bucket, day, slots}[:4+n],
	}[key]
}

func (in *instance) rules(key int) (rules []rule) {
	for _, limit := range in.plan(key) {
		isWindow := limit.Burst == 0 && limit.Period == 0
		rules = append(rules, rule{limit, isWindow && in.config.LimiterMiddleware != nil})
	}
	return rules
}

type simulation struct {
	*testing.T
	random    *rand.Rand
	store     *store
	instances [3]*instance
	customers [keys]*customer
	open      []request // admitted, and not yet settled
	seen      map[string]int
}

type request struct {
	*instance
	key    int
	hold   standalone.Hold
	settle func(time.Time, int)
}

func keyOf(key int) standalone.Key { return standalone.UserKey(key) }

func (s *simulation) pick() (*instance, int) {
	return s.instances[s.random.IntN(len(s.instances))], s.random.IntN(keys)
}

func (s *simulation) upTo(most time.Duration) time.Duration {
	return time.Duration(1+s.random.Int64N(most.Microseconds())) * time.Microsecond
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// calmSpell checks each answer against the model.
func (s *simulation) calmSpell() {
	for range 150 {
		pass(s.upTo([]time.Duration{time.Millisecond, 100 * time.Millisecond, time.Second, 6 * time.Second}[s.random.IntN(4)]))
		s.noteRenewals()
		in, key := s.pick()
		switch n := s.random.IntN(100); {
		case n < 2:
			s.reset(in, key)
		case n < 4:
			length := time.Millisecond + s.upTo(20*time.Second)
			testserver.Must(s, in.Block(s.Context(), keyOf(key), length))
			s.customers[key].block(in.now(), length)
		case n < 6:
			testserver.Must(s, in.Unblock(s.Context(), keyOf(key)))
			s.customers[key].unblock(in.now())
		case n < 14:
			s.wait(in, key)
		case n < 40 && len(s.open) > 0:
			in, key = s.settle(len(s.open) - 1 - s.random.IntN(min(len(s.open), 6)))
		default:
			for range 1 + s.random.IntN(4) {
				s.reserve(in, key)
			}
		}
		s.store.takeWritten(s.stored(key))
		s.compare(in, key)
	}
}

func (s *simulation) stored(key int) string {
	hash, _ := s.instances[0].HashOf(keyOf(key))
	return "rl1_rec_" + hash.String()
}

// noteRenewals tells the model when slots were renewed in the background, which is a change like any other.
func (s *simulation) noteRenewals() {
	for key, c := range s.customers {
		c.tidy(s.store.takeWritten(s.stored(key)))
	}
}

func (s *simulation) reserve(in *instance, key int) {
	cost, c := 1+s.random.IntN(4), s.customers[key]
	hold, err := in.Reserve(s.Context(), keyOf(key), cost, in.plan(key)...)
	settle := c.take(in.rules(key), in.config.Lockout, in.now(), cost)
	if err != nil || hold.Degraded || hold.Allowed != (settle != nil) || hold.Blocked != c.barred(in.now()) {
		s.Fatalf("instance %d, key %d, cost %d: got %+v, %v; want allowed %v and blocked %v", in.number, key, cost, hold.Result, err, settle != nil, c.barred(in.now()))
	}
	s.seen[fmt.Sprintf("allowed %v, blocked %v", hold.Allowed, hold.Blocked)]++
	if hold.Allowed {
		s.open = append(s.open, request{in, key, hold, settle})
	}
}

func (s *simulation) settle(i int) (*instance, int) {
	r, cost := s.open[i], s.random.IntN(6)
	s.open = slices.Delete(s.open, i, i+1)
	testserver.Must(s, r.hold.Settle(s.Context(), cost))
	r.settle(r.now(), cost)
	return r.instance, r.key
}

func (s *simulation) settleAll(key int) {
	for i, r := range slices.Backward(s.open) {
		if r.key == key {
			s.settle(i)
		}
	}
}

func (s *simulation) reset(in *instance, key int) {
	s.settleAll(key)
	_, err := in.ResetKey(s.Context(), keyOf(key))
	testserver.Must(s, err)
	s.customers[key] = &customer{meters: map[string]meter{}}
}

// wait wants a waiter admitted when there is room and no later, or else turned away at once.
func (s *simulation) wait(in *instance, key int) {
	rules, c, start := in.rules(key), s.customers[key], in.now()
	// After a block, which rate a bucket is kept by depends on when the waiter looks.
	if slices.ContainsFunc(rules, func(r rule) bool { return r.InFlight || r.Burst > 0 && c.barred(start) }) {
		return
	}
	cost, patience := 1+s.random.IntN(6), s.upTo(8*time.Second)
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	err := in.Wait(ctx, keyOf(key), cost, in.plan(key)...)
	waited := in.now().Sub(start)
	if err != nil || waited > 0 {
		if c.take(rules, nil, start, cost) != nil {
			s.Fatalf("instance %d, key %d: there was room for %d, and Wait gave %v after %v", in.number, key, cost, err, waited)
		}
	}
	switch {
	case err != nil && c.admits(rules, start.Add(patience-time.Millisecond), cost):
		s.Fatalf("instance %d, key %d: Wait gave %v, and there would have been room within %v", in.number, key, err, patience)
	case err != nil:
		s.seen["a waiter failed"]++
	case waited > 0 && c.admits(rules, in.now().Add(-min(waited, time.Millisecond)), cost) || c.take(rules, nil, in.now(), cost) == nil:
		s.Fatalf("instance %d, key %d: Wait took %v, which is not when there was room for %d", in.number, key, waited, cost)
	case waited > 0:
		s.seen["a waiter waited"]++
	}
}

func (s *simulation) compare(in *instance, key int) {
	results, err := in.Inspect(s.Context(), keyOf(key), in.plan(key)...)
	testserver.Must(s, err)
	c := s.customers[key]
	for i, r := range in.rules(key) {
		if want := c.used(r, in.now()); results[i].Used != want || results[i].Blocked != c.barred(in.now()) {
			s.Fatalf("at %v, instance %d, key %d, %+v: got %+v; want %d used and blocked %v", in.now(), in.number, key, r, results[i], want, c.barred(in.now()))
		}
	}
}

func newSimulation(t *testing.T, seed uint64, seen map[string]int) *simulation {
	s := &simulation{T: t, random: rand.New(rand.NewPCG(seed, 10)), seen: seen}
	s.store = &store{over: make(chan struct{}), states: map[string]storage.State{}, written: map[string]time.Time{}, doubts: map[string]*doubt{}}
	for i := range s.instances {
		in := &instance{number: i, skew: []time.Duration{0, 300 * time.Millisecond, -1200 * time.Millisecond}[i]}
		in.config = standalone.Config{
			Name: "api", Counter: s.store.connect(in.skew), StorageTimeout: timeout, MaxKeys: 100,
			OnStorageError: standalone.Policy((int(seed) + i/2) % 3),
			Lockout:        [][]time.Duration{{time.Second, 5 * time.Second}, nil, {2 * time.Second}}[(int(seed)+i)%3],
		}
		if seed%4 > uint64(i) {
			in.config.LimiterMiddleware = standalone.SlidingWindow{}
		}
		var err error
		in.Limiter, err = standalone.New(in.config)
		testserver.Must(t, err)
		s.instances[i] = in
	}
	for key := range keys {
		s.customers[key] = &customer{meters: map[string]meter{}}
	}
	return s
}

func TestThreeInstancesAgainstAModel(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	seen := map[string]int{}
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(24*time.Hour - 10*time.Minute) // so that a day ends on the way
				s := newSimulation(t, seed, seen)
				for range 5 {
					s.calmSpell()
					s.storm(1 + weather(s.random.IntN(int(weathers)-1)))
				}
				s.shutDown()
			})
		})
	}
	for _, event := range []string{
		"allowed true, blocked false", "allowed false, blocked false", "allowed false, blocked true",
		"a waiter waited", "a waiter failed", "a call in doubt", "a block in a storm",
	} {
		if seen[event] < 20 {
			t.Errorf("%q happened %d times, which is too few to prove much", event, seen[event])
		}
	}
}

// shutDown wants no slot left.
func (s *simulation) shutDown() {
	for range 20 {
		s.reserve(s.pick())
	}
	for _, in := range s.instances {
		testserver.Must(s, in.Shutdown(s.Context()))
	}
	for key := range keys {
		s.customers[key].slots = 0
		s.compare(s.instances[2], key)
	}
}
