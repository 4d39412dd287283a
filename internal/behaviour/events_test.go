package behaviour

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
)

type recorder struct {
	mu        sync.Mutex
	decisions []limiter.Decision
	kinds     []limiter.StorageEventKind
}

func (r *recorder) OnDecision(d limiter.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.decisions = append(r.decisions, d.Clone())
}

func (r *recorder) OnStorage(e limiter.StorageEvent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kinds = append(r.kinds, e.Kind)
}

func (r *recorder) list(separator string, field func(limiter.Decision) string) string {
	var all []string
	for _, d := range r.decisions {
		all = append(all, field(d))
	}
	return strings.Join(all, separator)
}

func (r *recorder) outcomes() string {
	return r.list(" ", func(d limiter.Decision) string { return d.Outcome.String() })
}

func (r *recorder) names() string {
	return r.list(", ", func(d limiter.Decision) string { return d.Limiter })
}

func (r *recorder) storageKinds() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return kindNames(r.kinds)
}

// sortedStorageKinds is for a failed call and an outage that begin together.
func (r *recorder) sortedStorageKinds() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return kindNames(slices.Sorted(slices.Values(r.kinds)))
}

func kindNames(kinds []limiter.StorageEventKind) string {
	nameOf := map[limiter.StorageEventKind]string{limiter.StorageFailed: "failed", limiter.StorageDown: "down", limiter.StorageRecovered: "recovered"}
	var names []string
	for _, kind := range kinds {
		names = append(names, nameOf[kind])
	}
	return cmp.Or(strings.Join(names, ", "), "no event")
}

func TestDecisions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, first, second := &faulty{}, new(recorder), new(recorder)
		store.set(slow)
		ctx := context.WithValue(t.Context(), localKey{}, 1)
		l := mustLimiter(t, limiter.Config{
			Name: "api", Max: 1, Key: limiter.BySession(), Exclude: []string{"/health"}, Storage: store,
			OnStorageError: limiter.FailClosed, Observer: limiter.Observers(first, nil, second),
		})
		app := fiber.New()
		app.Use(func(c *fiber.Ctx) error { setContext(c, ctx); return c.Next() }, l.Handler(), ok)
		s, session := serve(app), "Cookie: session_id=hunter2"
		s.expect(t, "200 429 200 200", at("GET /a", session), at("POST /b", session), at("PUT /c"), at("GET /health"))
		_, _ = l.TakeKey(ctx, limiter.SessionKey("session_id", "hunter2"))
		store.set(refuses)
		s.expect(t, "503", get(session))

		equal(t, first.outcomes(), "admitted refused no_key refused unavailable")
		equal(t, second.outcomes(), first.outcomes())
		synctest.Wait()
		equal(t, second.sortedStorageKinds(), "failed, down")
		refusal, wait := first.decisions[1], time.Minute-320*time.Millisecond // after a Get, a Set, and the Get that checks a first write
		equal(t, refusal, limiter.Decision{
			Time: time.UnixMilli(946684800320), Limiter: "api", Backend: "storage", Outcome: limiter.Refused, Key: first.decisions[3].Key,
			Result: limiter.Result{Limiter: "api", Name: "api", Limit: 1, Used: 1, Window: time.Minute, Reset: wait, RetryAfter: wait},
			Client: netip.MustParseAddr(client), Method: "POST", Path: "/b", Context: ctx, StorageTime: 80 * time.Millisecond,
		})
		if store.rows["rl1_rec_"+refusal.Key.String()] == nil {
			t.Errorf("the decision has the key %s, want the one in the store", refusal.Key)
		}
		equal(t, first.decisions[2].Key.String(), "")
		if printed := fmt.Sprintf("%+v", first.decisions); strings.Contains(printed, "hunter2") {
			t.Errorf("got %s, want no secret in a decision", printed)
		}
	})
}

func TestLogRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs logLines
		s := limited(limiter.Config{
			Name: "api", LimitFunc: refuseAll, Key: limiter.ByHeader("K"), Observer: limiter.LogRefusals(slog.New(slog.NewTextHandler(&logs, nil))),
		}, fiber.Config{UnescapePath: true})
		s.expect(t, "429 429 429", at("GET /a%0Aforged", "K: hunter2"))
		equal(t, logs.count("\n"), 1)
		equal(t, logs.count(`limiter=api outcome=refused limit=0 window=1m0s reset=1m0s client=192.0.2.1 method=GET path="/a\nforged" key=`), 1)
		equal(t, logs.count("hunter2"), 0)
		for i := range 1000 {
			s.send(get(fmt.Sprint("K: ", i)))
		}
		equal(t, logs.count("\n"), 20)
		time.Sleep(10 * time.Second)
		s.send(get("K: hunter2"))
		equal(t, logs.count("suppressed=981\n"), 1)
	})
}
