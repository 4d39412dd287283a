package behaviour

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
)

func date(text string) time.Time {
	parsed, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func TestAQuotaRenewsOnItsAnchor(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	testserver.Must(t, err)
	for _, test := range []struct {
		limit  limiter.Limit
		renews []string // in UTC, from the first day of 2000
	}{
		{limiter.Limit{Period: limiter.Month, Anchor: date("1999-10-31 09:30")}, []string{"2000-01-31 09:30", "2000-02-29 09:30", "2000-03-31 09:30", "2000-04-30 09:30"}},
		{limiter.Limit{Period: limiter.Month, Anchor: date("2030-07-15 10:00"), Zone: berlin}, []string{"2000-01-15 11:00", "2000-02-15 11:00", "2000-03-15 11:00", "2000-04-15 10:00"}},
		{limiter.Limit{Period: limiter.Year, Anchor: date("1996-02-29 00:00")}, []string{"2000-02-29 00:00", "2001-02-28 00:00"}},
		{limiter.Limit{Period: limiter.Week, Anchor: date("1999-12-30 12:00")}, []string{"2000-01-06 12:00", "2000-01-13 12:00"}},
		{limiter.Limit{Period: limiter.Day, Anchor: date("1970-01-01 00:00")}, []string{"2000-01-02 00:00"}},
	} {
		onFakeClock(t, func(t *testing.T, store fiber.Storage) {
			test.limit.Max = 1
			s := limited(limiter.Config{Limits: limits{test.limit}, Storage: store})
			s.expect(t, "200", get())
			for _, renewal := range test.renews {
				time.Sleep(time.Until(date(renewal)) - time.Second)
				equal(t, string(s.send(get()).Header.Peek("Retry-After")), "1")
				time.Sleep(time.Second)
				s.expect(t, "200 429", get())
			}
		})
	}
}

func TestAChangedAnchorKeepsTheCount(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store})
		plan := limiter.Limit{Max: 10, Period: limiter.Month, Anchor: date("1999-12-20 00:00")}
		hold, err := l.Reserve(t.Context(), clientKey, 10, plan)
		testserver.Must(t, err)
		plan.Anchor = date("1999-12-03 00:00")
		res, _ := l.TakeKey(t.Context(), clientKey, plan)
		equal(t, fmt.Sprint(res.Allowed, res.Used, res.Reset), "false 10 48h0m0s")
		testserver.Must(t, hold.Settle(t.Context(), 7))
		wantUsed(t, l, clientKey, 7, plan)
		time.Sleep(48 * time.Hour)
		wantUsed(t, l, clientKey, 0, plan)
	})
}

func TestASoftLimitCountsOverage(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Limits: limits{{Max: 2, Period: limiter.Month, Soft: true}, {Max: 5, Window: time.Hour}}})
		s := behind(l.Handler(), ok)
		s.expect(t, "200 200 200", get())
		equal(t, string(s.send(get()).Header.Peek("RateLimit-Remaining")), "1") // of the limit that can refuse
		s.expect(t, "200 429", get())
		results, err := l.Inspect(t.Context(), clientKey)
		testserver.Must(t, err)
		equal(t, fmt.Sprint(results[0].Allowed, results[0].Limit, results[0].Used, results[0].Remaining), "true 2 5 0")

		payAsYouGo := limiter.Limit{Period: limiter.Day, Soft: true}
		testserver.Must(t, l.Wait(t.Context(), annKey, 1000, payAsYouGo))
		wantUsed(t, l, annKey, 1000, payAsYouGo)
	})
}

func TestGrantsAddUp(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Limits: monthly(1)})
		s := behind(l.Handler(), ok)
		s.expect(t, "200 429", get())
		testserver.Must(t, l.Grant(t.Context(), clientKey, 1, monthly(1)[0]))
		testserver.Must(t, l.Grant(t.Context(), clientKey, 4, monthly(1)[0]))
		equal(t, string(s.send(get()).Header.Peek("RateLimit-Limit")), "6")
		testserver.Must(t, l.Wait(t.Context(), clientKey, 4)) // more than Max
		s.expect(t, "429 200 429", get(), from("192.0.2.2"))
		res, _ := l.PeekKey(t.Context(), clientKey)
		equal(t, fmt.Sprint(res.Limit, res.Granted, res.Used), "6 5 6")
	})
}

func TestAGrantEndsWithItsWindow(t *testing.T) {
	for _, limit := range (limits{{Max: 1, Period: limiter.Day}, {Max: 1, Window: 24 * time.Hour}}) {
		onFakeClock(t, func(t *testing.T, store fiber.Storage) {
			l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Limits: limits{limit}})
			testserver.Must(t, l.Grant(t.Context(), clientKey, 2, limit))
			s := behind(l.Handler(), ok)
			s.expect(t, "200 200", get())
			time.Sleep(24 * time.Hour)
			s.expect(t, "200 429", get())
		})
	}
}

func TestAGrantThatFailsIsNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		l := mustLimiter(t, limiter.Config{Name: "api", Storage: store, Max: 1})
		store.set(refuses)
		for want, limit := range map[string]limiter.Limit{
			"connection refused": {Max: 1}, "cannot raise a bucket": {Max: 1, Burst: 1}, "InFlight": {Max: 1, InFlight: true},
			"Unlimited": limiter.Unlimited, "no Period": {Max: 1, Anchor: time.Now()}, "different counts": {Max: 1, Name: "minute"},
		} {
			if err := l.Grant(t.Context(), clientKey, 5, limit); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		behind(l.Handler(), ok).expect(t, "200 429", get())
		store.heal()
		if err := l.Grant(t.Context(), clientKey, 0, limiter.Limit{Max: 1}); err == nil {
			t.Error("a grant of 0 gave no error")
		}
		res, _ := l.PeekKey(t.Context(), clientKey)
		equal(t, res.Granted, 0)
	})
}

// notices is an OnThreshold.
type notices struct {
	mu   sync.Mutex
	told []string
}

func (n *notices) add(passed limiter.Threshold) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.told = append(n.told, fmt.Sprintf("%s: %d%% of %d", passed.Value, passed.Percent, passed.Limit))
}

func (n *notices) watch(cfg limiter.Config) limiter.Config {
	cfg.Name, cfg.Thresholds, cfg.OnThreshold = "api", []int{100, 80}, n.add
	return cfg
}

// want takes what the limiters have told since the last call.
func (n *notices) want(t *testing.T, want string, limiters ...*limiter.Limiter) {
	t.Helper()
	for _, l := range limiters {
		testserver.Must(t, l.Shutdown(t.Context()))
	}
	slices.Sort(n.told)
	equal(t, strings.Join(n.told, ", "), want)
	n.told = nil
}

func TestEachThresholdIsToldOnce(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		var n notices
		cfg := n.watch(limiter.Config{Limits: append(monthly(50), limiter.Limit{Max: 50, Window: time.Hour}), Key: limiter.ByHeader("User"), Storage: store, StorageTimeout: patient})
		first := mustLimiter(t, cfg)
		second := first
		if store != nil {
			second = mustLimiter(t, cfg)
		}
		instances := []server{behind(first.Handler(), ok), behind(second.Handler(), ok)}
		race(39, ann, instances...)
		n.want(t, "", first, second)
		race(100, ann, instances...)
		n.want(t, "ann: 100% of 50, ann: 80% of 50", first, second)
	})
}

func TestThresholdsThroughSettlesGrantsAndPeriods(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		var n notices
		daily := limiter.Limit{Max: 10, Period: limiter.Day}
		l := mustLimiter(t, n.watch(limiter.Config{Limits: limits{daily}, Storage: store}))
		key := limiter.JoinKeys(limiter.UserKey(42), clientKey)
		spend := func(estimate, cost int) {
			hold, err := l.Reserve(t.Context(), key, estimate)
			testserver.Must(t, err)
			testserver.Must(t, hold.Settle(t.Context(), cost))
		}
		spend(8, 0)
		n.want(t, "42 192.0.2.1: 80% of 10", l)
		spend(9, 9)
		testserver.Must(t, l.Grant(t.Context(), key, 10, daily))
		spend(1, 10)
		n.want(t, "", l)
		spend(1, 5)
		n.want(t, "42 192.0.2.1: 100% of 20", l)
		time.Sleep(24 * time.Hour)
		spend(1, 10)
		n.want(t, "42 192.0.2.1: 100% of 10, 42 192.0.2.1: 80% of 10", l)
	})
}

func TestAWriteBackCanPassAThreshold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var n notices
		store := &faulty{}
		l := mustLimiter(t, n.watch(limiter.Config{Limits: monthly(5), Key: limiter.ByHeader("User"), Storage: store}))
		store.set(refuses)
		behind(l.Handler(), ok).expect(t, "200 200 200 200", ann)
		synctest.Wait()
		n.want(t, "")
		store.heal()
		n.want(t, "ann: 80% of 5")
	})
}

func TestOnThresholdHoldsUpNoRequest(t *testing.T) {
	logged := captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		calls := make(chan int)
		l := mustLimiter(t, limiter.Config{Name: "api", Limits: monthly(1), Thresholds: []int{50, 100}, OnThreshold: func(passed limiter.Threshold) {
			calls <- passed.Percent
			panic("mail server")
		}})
		behind(l.Handler(), ok).expect(t, "200 429", get())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := l.Shutdown(ctx); err == nil || !strings.Contains(err.Error(), "OnThreshold has not returned") {
			t.Errorf("Shutdown gave %v, want it to name OnThreshold", err)
		}
		equal(t, fmt.Sprint(<-calls, <-calls), "50 100")
		time.Sleep(time.Second)
	})
	equal(t, logged.count("panicked"), 2)
}

func TestQuotasThatMeanNothing(t *testing.T) {
	tell := func(limiter.Threshold) {}
	for want, cfg := range map[string]limiter.Config{
		"set without OnThreshold":    {Limits: monthly(1), Thresholds: []int{80}},
		"set without Thresholds":     {Limits: monthly(1), OnThreshold: tell},
		"percentages from 1":         {Limits: monthly(1), Thresholds: []int{0}, OnThreshold: tell},
		"no limit has a Period":      {Max: 5, Thresholds: []int{80}, OnThreshold: tell},
		"an Anchor but no Period":    {Limits: limits{{Max: 1, Anchor: time.Now()}}},
		"not for a Burst":            {Limits: limits{{Max: 1, Burst: 1, Soft: true}}},
		"a Soft limit never refuses": {Limits: limits{{Max: 1, Soft: true}}, Lockout: []time.Duration{time.Hour}},
	} {
		cfg.Name = "api"
		if _, err := limiter.NewLimiter(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFullTableKeepsLargeCountsAndGrants(t *testing.T) {
	var n notices
	quota := monthly(100)
	l := mustLimiter(t, n.watch(limiter.Config{Limits: quota, MaxKeys: 50}))
	mustReserve(t, l, 90)
	testserver.Must(t, l.Grant(t.Context(), acmeKey, 1, quota[0]))
	for key := range 1000 {
		_, _ = l.Reserve(t.Context(), limiter.UserKey(key), 2)
	}
	wantUsed(t, l, clientKey, 90)
	res, _ := l.PeekKey(t.Context(), acmeKey)
	equal(t, res.Granted, 1)
}

func TestACostThatNoCountCanHoldIsTooLarge(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		for _, limit := range (limits{{Max: math.MaxInt}, {Soft: true}, {Max: math.MaxInt, Burst: math.MaxInt}}) {
			l := mustLimiter(t, limiter.Config{Name: "api", Limits: limits{limit}, Storage: store})
			if hold, _ := l.Reserve(t.Context(), clientKey, math.MaxInt); !hold.TooLarge {
				t.Errorf("%+v: got %+v, want TooLarge", limit, hold.Result)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			if err := l.Wait(ctx, clientKey, math.MaxInt); !strings.Contains(fmt.Sprint(err), "never fit") {
				t.Errorf("%+v: Wait gave %v, want it to say that the cost can never fit", limit, err)
			}
			cancel()
		}
	})
}
