package simulation

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/standalone"
)

// Prepaying needs large limits and busy keys, and no model says which request is the first to be
// refused. So this part of the simulation adds up what was admitted, and holds that to the promises.

const (
	busyWindow = 2 * time.Second
	pause      = time.Second // after which all is settled
)

var busyPlans = [...]standalone.Limit{
	{Max: 3000, Window: busyWindow},
	{Max: 2000, Window: busyWindow, Burst: 3000},
	{Max: 14_000, Period: standalone.Month},
	{Max: 1_000_000, Period: standalone.Month},
}

const windowKey, bucketKey, quotaKey, roomyKey = 0, 1, 2, 3

type rush struct {
	*testing.T
	random    *rand.Rand
	store     *store
	instances [3]*standalone.Limiter
	alive     [3]*bool
	seen      map[string]int

	admitted [len(busyPlans)][]admission // since the last reset
	// lost is the most that dead instances and calls in doubt can have forfeited.
	lost    [len(busyPlans)]int
	blocked time.Time // from when quotaKey must be refused, or zero

	mu   sync.Mutex
	told map[int]int
}

type admission struct {
	at   time.Time
	cost int
}

func (r *rush) start(i int) {
	alive := true
	l, err := standalone.New(standalone.Config{
		Name: "api", Counter: r.store.connectWhile(&alive), Prepay: i < 2 || r.random.IntN(2) == 0, OnStorageError: standalone.FailClosed,
		Limits: busyPlans[quotaKey:][:1], Thresholds: []int{50}, OnThreshold: func(passed standalone.Threshold) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.told[passed.Percent]++
		},
	})
	testserver.Must(r, err)
	r.instances[i], r.alive[i] = l, &alive
}

func (r *rush) used(key int, since time.Time) (sum int) {
	for i := len(r.admitted[key]) - 1; i >= 0 && !r.admitted[key][i].at.Before(since); i-- {
		sum += r.admitted[key][i].cost
	}
	return sum
}

// request claims a key, alone or inside roomyKey.
func (r *rush) request(l *standalone.Limiter, key int) {
	cost, claimed := 1+r.random.IntN(3), []int{key, roomyKey}[:1+r.random.IntN(2)]
	var claims []standalone.Claim
	for _, key := range claimed {
		claims = append(claims, l.Claim(keyOf(key), cost, busyPlans[key]))
	}
	holds, _ := standalone.ReserveAll(r.Context(), claims...)
	res := holds[0].Result
	switch blocked := key == quotaKey && !r.blocked.IsZero() && !time.Now().Before(r.blocked); {
	case res.Allowed && blocked:
		r.Fatalf("admitted %v after a block", time.Since(r.blocked)+pause)
	case res.Allowed:
		for _, key := range claimed {
			r.admitted[key] = append(r.admitted[key], admission{time.Now(), cost})
		}
		r.wantWithinLimit(key, res)
	case !res.Degraded && !res.Blocked && key != bucketKey:
		r.wantRefusalDue(key, cost, res)
	}
}

// usedInPeriod returns what was admitted in the window or period of res.
func (r *rush) usedInPeriod(key int, ends time.Time) int {
	if key == windowKey {
		return r.used(key, ends.Add(-busyWindow))
	}
	return r.used(key, time.Time{})
}

func (r *rush) wantWithinLimit(key int, res standalone.Result) {
	plan := busyPlans[key]
	if r.random.IntN(8) > 0 && res.Remaining > 50 { // to add up is slow
		return
	}
	if key != bucketKey {
		if used := r.usedInPeriod(key, time.Now().Add(res.Reset)); used > plan.Max {
			r.Fatalf("key %d: admitted %d of %d", key, used, plan.Max)
		}
		return
	}
	for _, span := range []time.Duration{100 * time.Millisecond, time.Second, 3 * time.Second} {
		most := plan.Burst + plan.Burst/100 + int(span*time.Duration(plan.Max)/plan.Window)
		if used := r.used(key, time.Now().Add(-span)); used > most {
			r.Fatalf("the bucket admitted %d in %v, want at most %d", used, span, most)
		}
	}
}

func (r *rush) wantRefusalDue(key, cost int, res standalone.Result) {
	r.seen["a refusal"]++
	if key == windowKey && res.Reset == time.Second { // which does not tell when the window ends
		return
	}
	plan := busyPlans[key]
	left := plan.Max - r.usedInPeriod(key, time.Now().Add(res.Reset)) - r.lost[key]
	if left-cost >= plan.Max/100 || left >= cost && res.RetryAfter > time.Second {
		r.Fatalf("key %d: a cost of %d got %+v with %d left", key, cost, res, left)
	}
}

func (r *rush) traffic(length time.Duration) {
	favourite := r.random.IntN(len(r.instances))
	for start := time.Now(); time.Since(start) < length; pass(time.Duration(r.random.IntN(8000)) * time.Microsecond) {
		key := r.random.IntN(roomyKey)
		for range r.random.IntN(24) {
			r.request(r.instances[[]int{favourite, r.random.IntN(len(r.instances))}[r.random.IntN(2)]], key)
			synctest.Wait()
		}
	}
}

// forfeit allows for the purses that were out when something failed.
func (r *rush) forfeit() {
	for key, plan := range busyPlans {
		r.lost[key] += plan.Max/100 + 3
	}
}

// audit wants the store's counts equal to what was admitted.
func (r *rush) audit() {
	for _, key := range []int{quotaKey, roomyKey} {
		res, err := r.instances[0].PeekKey(r.Context(), keyOf(key), busyPlans[key])
		admitted := r.used(key, time.Time{})
		if err != nil || res.Used < admitted || res.Used > admitted+r.lost[key] {
			r.Fatalf("key %d: the store has %+v, %v; want the %d admitted, and at most %d lost", key, res, err, admitted, r.lost[key])
		}
		r.lost[key] = res.Used - admitted
	}
}

func (r *rush) event() {
	some := r.random.IntN(len(r.instances))
	switch r.random.IntN(6) {
	case 0:
		r.seen["a death"]++
		r.store.cutOff(r.alive[some])
		r.start(some)
		r.forfeit()
	case 1:
		r.seen["an outage"]++
		r.forfeit()
		r.forfeit() // a purse may be lost on its way out, and another on its way back
		r.store.set(1 + weather(r.random.IntN(int(weathers)-1)))
		r.traffic(300 * time.Millisecond)
		r.store.set(calm)
		pass(3 * time.Second)
	case 2:
		r.seen["a block"]++
		testserver.Must(r, r.instances[some].Block(r.Context(), keyOf(quotaKey), time.Hour))
		r.blocked = time.Now().Add(pause)
		r.traffic(pause + 200*time.Millisecond)
		testserver.Must(r, r.instances[some].Unblock(r.Context(), keyOf(quotaKey)))
		r.blocked = time.Time{}
	case 3: // with purses out, whose unused units must not be taken off what comes after
		r.seen["a reset"]++
		_, err := r.instances[some].ResetKey(r.Context(), keyOf(roomyKey))
		testserver.Must(r, err)
		hold, err := r.instances[some].Reserve(r.Context(), keyOf(roomyKey), 5000, busyPlans[roomyKey])
		testserver.Must(r, err)
		r.admitted[roomyKey], r.lost[roomyKey] = []admission{{time.Now(), hold.Used}}, 0
	}
}

func TestPrepayingKeepsItsPromises(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	seen := map[string]int{}
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := &rush{T: t, random: rand.New(rand.NewPCG(seed, 11)), store: newStore(seed%2 == 0), seen: seen, told: map[int]int{}}
				for i := range r.instances {
					r.start(i)
				}
				for range 6 {
					r.traffic(time.Duration(200+r.random.IntN(2500)) * time.Millisecond)
					r.event()
					pass(pause)
					r.audit()
				}
				seen["a purse"] += r.store.purses
				if r.told[50] > 1 || r.told[50] == 0 && r.lost[quotaKey] == 0 && r.used(quotaKey, time.Time{}) >= 7000 {
					t.Errorf("the threshold was told %d times, want once", r.told[50])
				}
			})
		})
	}
	for _, event := range []string{"a purse", "a refusal", "a death", "an outage", "a block", "a reset"} {
		if seen[event] == 0 {
			t.Errorf("%q never happened", event)
		}
	}
}
