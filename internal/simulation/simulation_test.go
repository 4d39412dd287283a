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
)

const (
	timeout    = time.Second
	slotWindow = time.Minute
	keys       = 8
)

// billingDate is such that a day ends on the way.
var billingDate = time.Date(1999, 11, 30, 0, 10, 0, 0, time.UTC)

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
	overage := standalone.Limit{Max: 3, Window: 10 * time.Second, Soft: n > 0}
	bucket := standalone.Limit{Max: 4 << n, Window: 10 * time.Second, Burst: 10 - n}
	day := standalone.Limit{Max: 60 + 10*n, Period: standalone.Day, Anchor: billingDate}
	slots := standalone.Limit{Max: 2 + n%2, InFlight: true, Window: slotWindow}
	month := standalone.Limit{Max: 100_000, Period: standalone.Month, Anchor: billingDate.AddDate(0, 0, 10+n/2)}
	return [keys][]standalone.Limit{
		{window}, {bucket}, {day}, {slots}, {month, overage}, {month, window}, {month, bucket, slots},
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
	notices   notices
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
		s.noteWrites()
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
		case n < 9:
			s.grant(in, key)
		case n < 16:
			s.wait(in, key)
		case n < 40 && len(s.open) > 0:
			in, key = s.settle(len(s.open) - 1 - s.random.IntN(min(len(s.open), 6)))
		case n < 55:
			s.reserveAll(in, key)
		default:
			for range 1 + s.random.IntN(4) {
				s.reserve(in, key)
			}
		}
		s.noteWrites()
		s.compare(in, key)
	}
}

func (s *simulation) stored(key int) string {
	hash, _ := s.instances[0].HashOf(keyOf(key))
	return "rl1_rec_" + hash.String()
}

// noteWrites tells the model when records were written. To renew a slot or move an Anchor clears out what has ended, like any other change.
func (s *simulation) noteWrites() {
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
		s.notices.wantTold(s, in, key)
	} else {
		s.noteWrites()
	}
}

// reserveAll claims a key and the next one or two.
func (s *simulation) reserveAll(in *instance, first int) {
	var claims []standalone.Claim
	var costs, refusing []int
	keyAt := func(i int) int { return (first + i) % keys }
	for i := range 2 + s.random.IntN(2) {
		key, cost := keyAt(i), 1+s.random.IntN(3)
		claims, costs = append(claims, in.Claim(keyOf(key), cost, in.plan(key)...)), append(costs, cost)
		if !s.customers[key].admits(in.rules(key), in.now(), cost) {
			refusing = append(refusing, key)
		}
	}
	holds, err := standalone.ReserveAll(s.Context(), claims...)
	s.seen[fmt.Sprint("all allowed ", refusing == nil)]++
	for i, hold := range holds {
		key := keyAt(i)
		if err != nil || hold.Allowed != (refusing == nil) {
			s.Fatalf("instance %d, key %d of several: got %+v, %v; want it refused for the keys %v", in.number, key, hold.Result, err, refusing)
		}
		if hold.Allowed || slices.Contains(refusing, key) {
			if settle := s.customers[key].take(in.rules(key), in.config.Lockout, in.now(), costs[i]); settle != nil {
				s.open = append(s.open, request{in, key, hold, settle})
			}
		}
	}
	s.noteWrites()
	for i := range holds {
		s.compare(in, keyAt(i))
	}
}

func (s *simulation) grant(in *instance, key int) {
	rules := in.rules(key)
	if r, amount := rules[s.random.IntN(len(rules))], 1+s.random.IntN(9); r.Burst == 0 && !r.InFlight {
		testserver.Must(s, in.Grant(s.Context(), keyOf(key), amount, r.Limit))
		s.customers[key].grant(r, in.now(), amount)
		s.seen["a grant"]++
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
	s.notices.forget(key)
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
		got, used, size := results[i], c.used(r, in.now()), c.size(r, in.now())
		if got.Used != used || got.Limit != size || got.Blocked != c.barred(in.now()) {
			s.Fatalf("at %v, instance %d, key %d, %+v: got %+v; want %d used of %d and blocked %v", in.now(), in.number, key, r, got, used, size, c.barred(in.now()))
		}
	}
}

func newSimulation(t *testing.T, seed uint64, seen map[string]int) *simulation {
	s := &simulation{T: t, random: rand.New(rand.NewPCG(seed, 10)), seen: seen}
	s.store = newStore(seed%2 == 0)
	for i := range s.instances {
		in := &instance{number: i, skew: []time.Duration{0, 300 * time.Millisecond, -1200 * time.Millisecond}[i]}
		in.config = standalone.Config{
			Name: "api", Counter: s.store.connect(in.skew), StorageTimeout: timeout, MaxKeys: 100,
			Limits: in.plan(2), Thresholds: thresholds, OnThreshold: func(passed standalone.Threshold) { s.notices.add(s, in, passed) },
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
		"all allowed true", "all allowed false", "a grant", "a threshold",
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
