package simulation

import (
	"context"
	"sync"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/standalone"
)

// storm is the requests of one spell of bad weather. No model says what each is told,
// so they are added up, and held to the monthly quota that some keys have.
type storm struct {
	*simulation
	requests sync.WaitGroup

	mu         sync.Mutex
	used       [keys]int // admitted, as settled
	turnedAway [keys]int // without the store
	blocked    [keys]bool
}

// storm sends overlapping requests. Some began before it, and some end after it.
func (s *simulation) storm(w weather) {
	st := &storm{simulation: s}
	for key := range keys {
		s.settleAll(key)
	}
	for range 5 {
		st.request(0)
	}
	s.store.set(w)
	for _, in := range s.instances { // so that each meets the storm as it begins
		st.requests.Go(func() { _, _ = in.PeekKey(context.Background(), keyOf(keys)) })
	}
	start := time.Now()
	for length := s.upTo([]time.Duration{6 * time.Second, 90 * time.Second}[s.random.IntN(4)/3]); time.Since(start) < length; {
		st.request(time.Since(start))
		time.Sleep(s.upTo(length/15 + time.Millisecond))
	}
	if s.random.IntN(2) == 0 {
		st.block()
	}
	s.store.setRelapse([]weather{calm, refusing, dropping, silent}[s.random.IntN(4)])
	s.store.set(calm)
	for range s.random.IntN(10) {
		st.request(0)
		time.Sleep(100 * time.Millisecond)
	}
	st.requests.Wait()
	pass(3 * time.Second)
	s.store.setRelapse(calm)
	for key := range keys {
		st.audit(w, key)
	}
	st.heal()
}

func (st *storm) request(since time.Duration) {
	in, key := st.pick()
	cost, settled, work := 1+st.random.IntN(3), st.random.IntN(5), st.upTo(3*time.Second)
	if st.random.IntN(20) == 0 {
		work += slotWindow // so that its slot is renewed
	}
	claimed := []int{key, (key + 1) % keys}[:1+st.random.IntN(3)/2]
	st.requests.Go(func() {
		start := time.Now()
		holds := in.reserve(claimed, cost)
		if waited := time.Since(start); waited > 3*timeout || since > 3*timeout && waited > 0 {
			st.Errorf("%v into the storm, a request waited %v", since, waited)
		}
		time.Sleep(work)
		for _, hold := range holds {
			testserver.Must(st, hold.Settle(context.Background(), settled))
		}
		st.mu.Lock()
		defer st.mu.Unlock()
		for i, key := range claimed {
			if holds[i].Allowed {
				st.used[key] += settled
			} else if holds[i].Degraded {
				st.turnedAway[key] += cost
			}
		}
	})
	synctest.Wait()
}

func (in *instance) reserve(claimed []int, cost int) []standalone.Hold {
	if key := claimed[0]; len(claimed) == 1 {
		hold, _ := in.Reserve(context.Background(), keyOf(key), cost, in.plan(key)...)
		return []standalone.Hold{hold}
	}
	var claims []standalone.Claim
	for _, key := range claimed {
		claims = append(claims, in.Claim(keyOf(key), cost, in.plan(key)...))
	}
	holds, _ := standalone.ReserveAll(context.Background(), claims...)
	return holds
}

// block wants a block to hold at once where it is made, under any policy.
func (st *storm) block() {
	in, key := st.pick()
	st.blocked[key] = true
	st.seen["a block in a storm"]++
	st.requests.Go(func() {
		_ = in.Block(context.Background(), keyOf(key), time.Hour)
		if res, err := in.PeekKey(context.Background(), keyOf(key), standalone.Unlimited); err != nil || !res.Blocked {
			st.Errorf("key %d was just blocked, and got %+v, %v", key, res, err)
		}
	})
	synctest.Wait()
}

// audit wants the store right by itself, three seconds after its return. It may be wrong
// only by calls in doubt, and too high only for a request that was turned away.
func (st *storm) audit(w weather, key int) {
	in := st.instances[0]
	doubt := st.store.takeDoubt(st.stored(key))
	if doubt.taken+doubt.missed > 0 {
		st.seen["a call in doubt"]++
	}
	if doubt.calls > 0 {
		st.notices.doubt(key)
	}
	config := in.config // an instance that owes nothing
	config.Counter = st.store.connect(0)
	onlooker, err := standalone.New(config)
	testserver.Must(st, err)
	month := in.rules(key)[0]
	res, err := onlooker.PeekKey(st.Context(), keyOf(key), month.Limit)
	if err != nil || st.blocked[key] && res.Reset < 50*time.Minute || st.blocked[key] && !res.Blocked {
		st.Fatalf("after weather %d, key %d: got %+v, %v; blocked in the storm: %v", w, key, res, err, st.blocked[key])
	}
	if month.Period != standalone.Month {
		return
	}
	before := st.customers[key].used(month, in.now())
	want := before + st.used[key]
	least, most := want-int(doubt.missed), want+min(int(doubt.taken), st.turnedAway[key])+int(doubt.notRefunded)
	if res.Used < least || res.Used > most {
		st.Fatalf("after weather %d, key %d: the store has %d, want %d, or with %+v from %d to %d", w, key, res.Used, want, doubt, least, most)
	}
	st.customers[key].meter(month).add(month, in.now(), res.Used-before)
}

// heal wants every slot free within two windows, and brings the model up to date.
func (st *storm) heal() {
	pass(2*slotWindow + 2*time.Second)
	for key, c := range st.customers {
		in := st.instances[2]
		testserver.Must(st, in.Unblock(st.Context(), keyOf(key)))
		c.unblock(in.now())
		for _, r := range in.rules(key) {
			if r.Period == standalone.Day {
				res, _ := in.PeekKey(st.Context(), keyOf(key), r.Limit)
				c.meter(r).add(r, in.now(), res.Used-c.used(r, in.now()))
			}
		}
		for _, in := range st.instances {
			st.compare(in, key)
		}
	}
}
