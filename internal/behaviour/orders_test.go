package behaviour

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

func TestBlockLiftAndClearFromTheDashboard(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		var logs logLines
		o, limiters := watching(t,
			dashboard.Config{Operator: func(*fiber.Ctx) string { return "sam" }, Logger: slog.New(slog.NewTextHandler(&logs, nil))},
			limiter.Config{Name: "fixed", Max: 9, Window: "1h", Key: limiter.ByHeader("K"), Storage: store},
			limiter.Config{Name: "quota", Max: 1, Window: "1h", Key: limiter.ByHeader("K"), Storage: store, Lockout: []time.Duration{time.Hour}})
		customer := get("K: hunter2")

		o.expect(t, "200 429", customer)
		equal(t, o.verdicts("hunter2"), "fixed allowed, quota lockedOut")
		o.do("unblock", "hunter2", 0, "not done: The key was not blocked; done")
		equal(t, o.verdicts("hunter2"), "fixed allowed, quota refused")
		o.do("reset", "hunter2", 0, "done; done")
		equal(t, o.verdicts("hunter2"), "fixed unused, quota unused")
		o.expect(t, "200", customer)

		o.do("block", " hunter2", 7200, "done; done")
		equal(t, o.verdicts("hunter2"), "fixed blocked, quota blocked")
		equal(t, o.lookUp("hunter2")[0].uses(), "9 per hour: 1 used, 8 left")
		o.expect(t, "429 200", customer, get("K: another"))

		hash, err := limiters[0].HashOf(limiter.HeaderKey("K", "hunter2"))
		testserver.Must(t, err)
		equal(t, logs.count("client=192.0.2.1 operator=sam action=block limiter=fixed key="+hash.String()+" for=2h0m0s outcome=done\n"), 1)
		equal(t, logs.count("action=reset"), 2)
		equal(t, logs.count("hunter2"), 0)
	})
}

func TestGrantFromTheDashboard(t *testing.T) {
	onEveryBackend(t, func(t *testing.T, store fiber.Storage) {
		billed := time.Now().Add(-time.Hour).UTC()
		monthly := "monthly: 2 per month from " + billed.Format("2 Jan 2006 15:04") + " UTC"
		o, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "api", Key: limiter.ByHeader("K"), Storage: store, Limits: []limiter.Limit{
			{Name: "monthly", Max: 2, Period: limiter.Month, Anchor: billed},
			{Max: 1, Window: time.Hour, Soft: true},
			{Max: 1, Window: 24 * time.Hour, Burst: 9},
		}})
		o.expect(t, "200 200 429", get("K: ada"))
		uses, hash := o.lookUp("ada")[0].Uses, o.data().Keys[0].Key
		equal(t, fmt.Sprint(uses[0].Grantable, uses[1].Grantable, uses[2].Grantable), "true true false")
		grant := func(text string, limit uint32, amount int, want string) {
			t.Helper()
			wish := o.orderFor("grant", text, 0)
			wish.Limit, wish.Amount = limit, amount
			o.carryOut(wish, want)
		}
		grant("ada", uses[0].ID, 1, "done")
		grant(hash, uses[0].ID, 2, "done")
		grant("ada", uses[2].ID, 1, "not done: The key is no longer under that limit")
		equal(t, o.lookUp("ada")[0].uses(),
			monthly+": 2 used, 3 granted, 3 left; 1 per hour, then overage: 2 used, 1 over; 1 per day, in bursts of up to 9: 2 used, 7 left")
		o.expect(t, "200 200 200 429", get("K: ada"))
	})
}

func TestAGrantThatTheStoreMissesChargesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		o, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "api", Max: 9, Window: "1h", Storage: store})
		o.expect(t, "200", get())
		wish := o.orderFor("grant", client, 0)
		wish.Limit, wish.Amount = o.lookUp(client)[0].Uses[0].ID, 5
		lastRead := store.calls.Load() + 1
		store.set(func(context.Context, string) ([]byte, error) {
			if store.calls.Load() > lastRead {
				return nil, errRefused
			}
			return nil, nil
		})
		o.carryOut(wish, "in doubt: It may have taken effect")
		store.heal()
		equal(t, o.lookUp(client)[0].uses(), "9 per hour: 1 used, 8 left")
	})
}

func TestAnOrderReachesOnlyItsRows(t *testing.T) {
	sessions := func(*fiber.Ctx, string) (matches []dashboard.Match, err error) {
		for _, id := range []string{"laptop", "phone", "idle"} {
			matches = append(matches, dashboard.Match{Limiter: "api", Key: limiter.SessionKey("session_id", id)})
		}
		return matches, nil
	}
	o, _ := watching(t, dashboard.Config{Lookup: sessions}, limiter.Config{Name: "api", Max: 1, Window: "1h", Key: limiter.BySession("session_id")})
	laptop, phone := get("Cookie: session_id=laptop"), get("Cookie: session_id=phone")
	o.expect(t, "200 200", laptop, phone)
	wish := o.orderFor("reset", "ada", 0)
	wish.Keys = wish.Keys[1:2]
	o.carryOut(wish, "done")
	o.expect(t, "429 200", laptop, phone)

	o.do("block", "ada", 60, "done; done; done: Nothing is counted")
	o.expect(t, "429", get("Cookie: session_id=idle"))
}

func TestABlockThatWouldStopNobodySaysSo(t *testing.T) {
	byAddress, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "api", Exempt: []string{"10.0.0.0/8"}})
	equal(t, byAddress.verdicts("10.1.2.3"), "api exempt")
	byAddress.do("block", "10.1.2.3", 60, "not done: This address is exempt")

	o, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "api", KeyGenerator: func(c *fiber.Ctx) string { return c.Get("K") }})
	o.expect(t, "200 200", get("K: bob"), get("K: "+client))
	for _, addresses := range []string{"192.0.2.0/24", "192.0.2.*", "192.0.2.1 - 192.0.2.9"} {
		equal(t, byAddress.find(addresses).Range, true)
		equal(t, byAddress.verdicts(addresses), "")
		o.do("block", addresses, 60, "not done: A block is for one key")
	}
	o.do("block", "Bob", 60, "done: Nothing is counted for this key")
	o.do("block", client+":443", 60, "done: Nothing is counted for this key")

	trial, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "trial", DryRun: true})
	trial.do("block", client, 60, "not done: It is a dry run")
}

func TestAShorterBlockSaysWhyNot(t *testing.T) {
	onFakeClock(t, func(t *testing.T, store fiber.Storage) {
		const month = 30 * 24 * time.Hour
		o, limiters := watching(t, dashboard.Config{}, limiter.Config{Name: "api", Storage: store})
		o.expect(t, "200", get())
		o.do("block", client, 60, "done")
		o.do("block", client, int(month.Seconds()), "done")
		o.do("block", client, 300, "not done: The key already has a longer block")
		testserver.Must(t, limiters[0].Block(t.Context(), limiter.IPKey(netip.MustParseAddr(client)), time.Minute))
		listed := o.blocks().Blocks
		equal(t, len(listed), 1)
		equal(t, listed[0].Until-listed[0].Since, month.Milliseconds())
		equal(t, listed[0].By, "an operator at "+client)
	})
}

func TestOrdersWhileTheStoreHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		o, _ := watching(t, dashboard.Config{Storage: store}, limiter.Config{Name: "api", Key: limiter.ByHeader("K"), Storage: store})
		o.expect(t, "200 200", get("K: ada"), get("K: bob"))
		o.do("block", "ada", 3600, "done")
		lift, block := o.orderFor("unblock", "ada", 0), o.orderFor("block", "bob", 3600)

		store.set(hangs)
		o.carryOut(lift, "not done: The store did not answer")
		o.carryOut(block, "in doubt: It takes effect everywhere once the store is back")
		list := o.blocks()
		if list.Unread == "" || len(list.Blocks) != 1 || list.Blocks[0].Unchecked == "" {
			t.Errorf("got %+v, want a list that cannot be read, with one block that is not confirmed", list)
		}

		store.heal()
		time.Sleep(5 * time.Second)
		equal(t, o.verdicts("ada"), "api blocked")
		equal(t, o.verdicts("bob"), "api blocked")
		equal(t, len(o.blocks().Blocks), 2)
	})
}

func TestOrdersAreGuarded(t *testing.T) {
	start := func(config ...dashboard.Config) operator {
		app, board := appWithDashboard(t, config...)
		app.Use(limiter.New(limiter.Config{Name: "api", Max: 100, Observer: board}), ok)
		return operator{t, serve(app)}
	}
	viewer := start()
	equal(t, viewer.post(viewer.orderFor("block", client, 60), fromThePage).StatusCode(), 405)
	viewer.expect(t, "200", get())

	const admin = "Role: admin"
	o := start(dashboard.Config{Manage: func(c *fiber.Ctx) bool { return c.Get("Role") == "admin" }})
	for _, headers := range [][]string{
		{fromThePage}, {admin},
		{admin, fromThePage, "Sec-Fetch-Site: cross-site"}, {admin, fromThePage, "Sec-Fetch-Site: same-site"},
		{admin, fromThePage, "Origin: http://other.test"}, {admin, fromThePage, "Origin: null"},
	} {
		equal(t, o.post(o.orderFor("block", client, 60), headers...).StatusCode(), 403)
	}
	equal(t, o.post(o.orderFor("block", client, 0), admin, fromThePage).StatusCode(), 400)
	equal(t, o.post(o.orderFor("block", client, 1<<30), admin, fromThePage).StatusCode(), 400)
	equal(t, o.post(o.orderFor("erase", client, 60), admin, fromThePage).StatusCode(), 400)
	o.expect(t, "403 200", at("GET /limits?lookup", "X-Limiter-Lookup: "+client, "Sec-Fetch-Site: cross-site"), get())

	equal(t, o.post(o.orderFor("block", client, 60), admin, fromThePage, "Origin: http://EXAMPLE.test").StatusCode(), 200)
	o.expect(t, "429", get())
}

func TestAReasonHas200CharactersInAnyScript(t *testing.T) {
	o, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "api"})
	o.expect(t, "200", get())
	fits := strings.Repeat("ж", 200)
	for reason, want := range map[string]string{fits: fits, fits + "ж": fits + "…"} {
		wish := o.orderFor("block", client, 60)
		wish.Reason = reason
		o.carryOut(wish, "done")
		equal(t, o.blocks().Blocks[0].Reason, want)
	}
}

func TestAnOrderForAnotherInstancesLimiterIsPassedOn(t *testing.T) {
	has, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "api"})
	lacks, _ := watching(t, dashboard.Config{}, limiter.Config{Name: "other"})
	equal(t, lacks.post(has.orderFor("block", client, 60), fromThePage).StatusCode(), 409)
	lacks.expect(t, "200", get())
}
