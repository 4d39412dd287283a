package behaviour

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
)

var (
	ann, bob = get("User: ann", "Org: acme"), get("User: bob", "Org: acme")
	annKey   = limiter.HeaderKey("User", "ann")
	acmeKey  = limiter.HeaderKey("Org", "acme")
)

// nested returns a user's limiter and their organization's.
func nested(t *testing.T, store fiber.Storage, user, org limiter.Config) (*limiter.Limiter, *limiter.Limiter) {
	user.Name, user.Key, user.Storage = "user", limiter.ByHeader("User"), store
	org.Name, org.Key, org.Storage = "org", limiter.ByHeader("Org"), store
	return mustLimiter(t, user), mustLimiter(t, org)
}

func monthly(most int) limits { return limits{{Max: most, Period: limiter.Month}} }

func wantUsed(t *testing.T, l *limiter.Limiter, key limiter.Key, want int, given ...limiter.Limit) {
	t.Helper()
	if res, err := l.PeekKey(t.Context(), key, given...); err != nil || res.Used != want {
		t.Errorf("got %+v, %v; want %d used", res, err, want)
	}
}

func TestAllIsAllOrNothing(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		user, org := nested(t, store, limiter.Config{Max: 2}, limiter.Config{Limits: monthly(3)})
		s := behind(limiter.All(org, user), ok)
		s.expect(t, "200 200 429 429 429", ann)
		wantUsed(t, org, acmeKey, 2)
		s.expect(t, "200 429 429", bob)
		wantUsed(t, user, limiter.HeaderKey("User", "bob"), 1)
	})
}

func TestAFloodTakesNothingFromColleagues(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		events := new(recorder)
		user, org := nested(t, store,
			limiter.Config{Max: 10, Window: "1h", StorageTimeout: patient},
			limiter.Config{Limits: monthly(20), StorageTimeout: patient, Observer: events})
		s := behind(limiter.All(org, user), ok)
		var wg sync.WaitGroup
		wg.Go(func() { equal(t, race(500, ann, s), 10) })
		wg.Go(func() { equal(t, race(9, bob, s), 9) })
		wg.Wait()
		wantUsed(t, org, acmeKey, 19)
		equal(t, events.outcomes(), strings.TrimSpace(strings.Repeat("admitted ", 19)))
	})
}

func TestTheLongestRefusalAnswers(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		events := new(recorder)
		var res limiter.Result
		user, org := nested(t, store,
			limiter.Config{Max: 1, Observer: events, Headers: limiter.IETFHeaders, Message: "slow down"},
			limiter.Config{
				Limits: limits{{Max: 1, Period: limiter.Day, Name: "daily"}}, Observer: events, Headers: limiter.IETFHeaders,
				LimitReached: func(c *fiber.Ctx) error {
					res, _ = limiter.ResultOf(c)
					return c.SendString("upgrade")
				},
			})
		global := mustLimiter(t, limiter.Config{Name: "global", Max: 100, Observer: events, Headers: limiter.IETFHeaders})
		s := behind(limiter.All(org, user, global), ok)
		s.expect(t, "200", ann)
		resp := s.send(ann)
		equal(t, string(resp.Body()), "upgrade")
		equal(t, string(resp.Header.Peek("Retry-After")), "86400")
		equal(t, string(resp.Header.Peek("RateLimit")), `"user";r=0;t=60;a=0;w=60, "org/daily";r=0;t=86400;a=0;w=86400`)
		equal(t, res.Limiter+" "+res.Name, "org daily")
		equal(t, events.names(), "org, user, global, user, org")
		equal(t, events.outcomes(), "admitted admitted admitted refused refused")
	})
}

func TestALimiterThatSitsOutStopsNoOther(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		events := new(recorder)
		trial := mustLimiter(t, limiter.Config{Name: "trial", Max: 1, DryRun: true, Storage: store, Observer: events})
		s := behind(limiter.All(
			mustLimiter(t, limiter.Config{Name: "keyless", Max: 1, Key: limiter.ByHeader("None"), Storage: store}),
			mustLimiter(t, limiter.Config{Name: "elsewhere", Max: 1, Include: []string{"/other"}, Storage: store}),
			mustLimiter(t, limiter.Config{Name: "free", LimitFunc: func(*fiber.Ctx) limiter.Limit { return limiter.Unlimited }, Storage: store}),
			trial,
			mustLimiter(t, limiter.Config{Name: "binding", Max: 3, Storage: store}),
		), ok)
		s.expect(t, "200 200 200 429", get())
		equal(t, events.outcomes(), fmt.Sprint(limiter.Admitted, " ", limiter.WouldRefuse, " ", limiter.WouldRefuse))
	})
}

func TestEachLimiterUnderAllKeepsItsOptions(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		user, org := nested(t, store,
			limiter.Config{Limits: limits{{Max: 1, InFlight: true}, {Max: 3}}, Lockout: []time.Duration{time.Hour}},
			limiter.Config{Limits: monthly(100), Cost: func(*fiber.Ctx) int { return 10 }, SkipFailedRequests: true})
		var s server
		s = behind(limiter.All(user, org), func(c *fiber.Ctx) error {
			switch c.Path() {
			case "/fail":
				return fiber.ErrBadGateway
			case "/panic":
				panic("handler")
			}
			s.expect(t, "429", ann) // for want of a slot
			return org.Hold(c).Settle(context.Background(), 4)
		})
		s.expect(t, "502 200", at("GET /fail", ann[2:]...), ann)
		func() {
			defer func() { equal(t, recover(), any("handler")) }()
			s.send(at("GET /panic", ann[2:]...))
		}()
		wantUsed(t, org, acmeKey, 4)
		wantUsed(t, user, annKey, 0, limiter.Limit{Max: 1, InFlight: true})
		equal(t, string(s.send(ann).Header.Peek("Retry-After")), "3600")
		wantUsed(t, org, acmeKey, 4)
	})
}

func TestALimiterCountsOnceAloneAndUnderAll(t *testing.T) {
	user, org := nested(t, nil, limiter.Config{Max: 2}, limiter.Config{Max: 9})
	app := fiber.New()
	app.Use(user.Handler(), limiter.All(user, org), org.Handler(), ok)
	serve(app).expect(t, "200 200 429", ann)
	wantUsed(t, org, acmeKey, 2)
}

func TestEachLimiterUnderAllFollowsItsPolicy(t *testing.T) {
	for policy, want := range map[limiter.Policy]struct {
		statuses string
		used     int
	}{limiter.FailLocal: {"200 200 429 429", 2}, limiter.FailOpen: {"200 200 200 429", 3}, limiter.FailClosed: {"503 503 503 503", 0}} {
		synctest.Test(t, func(t *testing.T) {
			store := &faulty{}
			user := mustLimiter(t, limiter.Config{Name: "user", Max: 3, Key: limiter.ByHeader("User")})
			org := mustLimiter(t, limiter.Config{Name: "org", Limits: monthly(2), Key: limiter.ByHeader("Org"), Storage: store, OnStorageError: policy})
			store.set(hangs)
			start := time.Now()
			behind(limiter.All(user, org), ok).expect(t, want.statuses, ann)
			if waited := time.Since(start); waited > 2*time.Second {
				t.Errorf("the requests waited %v in all, want about one timeout", waited)
			}
			store.heal()
			wantUsed(t, user, annKey, want.used)
			wantUsed(t, org, acmeKey, want.used)
		})
	}
}

func TestAllIsOneCallToRedis(t *testing.T) {
	redis := testserver.StartRedis(t)
	user, org := nested(t, testserver.Storage(t, redis.Addr), limiter.Config{Max: 1000, Window: "1h"}, limiter.Config{Limits: monthly(1000)})
	s := behind(limiter.All(user, org), ok)
	s.expect(t, "200", ann)
	before := redis.ScriptCalls()
	s.expect(t, "200 200 200", ann)
	equal(t, redis.ScriptCalls()-before, 3)
}

func TestAForeignValueUnderAllStaysWithItsKey(t *testing.T) {
	redis := testserver.StartRedis(t)
	user, org := nested(t, testserver.Storage(t, redis.Addr), limiter.Config{Max: 2}, limiter.Config{Limits: monthly(9)})
	hash, _ := user.HashOf(annKey)
	redis.Do("set", "rl1_rec_"+hash.String(), "not ours")
	behind(limiter.All(org, user), ok).expect(t, "200 200 429", ann)
	wantUsed(t, org, acmeKey, 2)
}

func TestAllRefusesWhatMeansNothing(t *testing.T) {
	user, org := nested(t, nil, limiter.Config{}, limiter.Config{})
	twin, _ := nested(t, nil, limiter.Config{}, limiter.Config{})
	increments := mustLimiter(t, limiter.Config{Name: "increments", Counter: storage.IncrementFunc(
		func(context.Context, string, time.Duration) (int64, time.Time, error) { return 1, time.Now(), nil })})
	for want, given := range map[string][]*limiter.Limiter{
		"from 1 to 16":              nil,
		"was given 17":              make([]*limiter.Limiter, 17),
		"nil Limiter":               {user, nil},
		`"org" twice`:               {org, org},
		"a Name of its own":         {user, twin},
		"Implement storage.Counter": {user, increments},
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got the panic %q, want %q", got, want)
				}
			}()
			limiter.All(given...)
		}()
	}
}

func TestReserveAll(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		user, org := nested(t, store, limiter.Config{Max: 5}, limiter.Config{Limits: monthly(100)})
		reserve := func(tokens int) []limiter.Hold {
			holds, err := limiter.ReserveAll(t.Context(), user.Claim(annKey, 1), org.Claim(acmeKey, tokens), org.Claim(clientKey, 1, limiter.Limit{Max: 9}))
			testserver.Must(t, err)
			return holds
		}
		holds := reserve(80)
		equal(t, fmt.Sprint(holds[0].Remaining, holds[1].Remaining, holds[2].Remaining), "4 20 8")
		for _, hold := range reserve(30) {
			equal(t, fmt.Sprint(hold.Allowed, " ", hold.Limiter), "false org")
			testserver.Must(t, hold.Settle(t.Context(), 50)) // it took nothing, so this does nothing
		}
		testserver.Must(t, holds[1].Settle(t.Context(), 10))
		equal(t, reserve(30)[1].Used, 40)
		wantUsed(t, user, annKey, 2)

		for want, claim := range map[string]limiter.Claim{
			"two claims are on one key": user.Claim(annKey, 1), "Claim is empty": {},
			"Key is empty": org.Claim(limiter.Key{}, 1), "the cost is -1": org.Claim(acmeKey, -1),
		} {
			if _, err := limiter.ReserveAll(t.Context(), user.Claim(annKey, 1), claim); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		wantUsed(t, user, annKey, 2)
	})
}

func TestReserveAllGivesBackIfItsCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		user, org := nested(t, store, limiter.Config{}, limiter.Config{})
		store.set(slow)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := limiter.ReserveAll(ctx, user.Claim(annKey, 1), org.Claim(acmeKey, 1)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
		store.heal()
		wantUsed(t, user, annKey, 0)
		wantUsed(t, org, acmeKey, 0)
	})
}

func TestAnImpatientLimiterUnderAllFailsNoOther(t *testing.T) {
	redis := testserver.StartRedis(t)
	user, org := nested(t, testserver.Storage(t, redis.Addr),
		limiter.Config{StorageTimeout: 50 * time.Millisecond, OnStorageError: limiter.FailOpen},
		limiter.Config{StorageTimeout: patient, OnStorageError: limiter.FailClosed})
	s := behind(limiter.All(user, org), ok)
	s.expect(t, "200 200", ann)
	redis.Do("CLIENT", "PAUSE", 300)
	s.expect(t, "200", ann)
}
