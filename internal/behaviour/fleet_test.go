package behaviour

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
	"github.com/limiter/limiter/internal/testserver"
)

// late is how far behind another instance's page may be, without the page's own polling.
const late = 3 * time.Second

func TestEveryInstanceShowsTheFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		api := limiter.Config{Name: "api", Max: 2, Window: "1h", Storage: store}
		a, _ := watching(t, dashboard.Config{Storage: store}, api)
		b, _ := watching(t, dashboard.Config{Storage: store}, api)
		alone, _ := watching(t, dashboard.Config{}, api)
		time.Sleep(time.Minute)
		a.expect(t, "200 200 429", get())
		b.expect(t, "429 429", get())
		time.Sleep(late)

		for _, o := range []operator{a, b} {
			data := o.data()
			equal(t, data.Scope, "fleet")
			equal(t, data.headline(), "2 3 0")
			equal(t, fmt.Sprint(data.Instances), "[{false false} {false false}]")
			equal(t, fmt.Sprint(len(data.Limiters), len(data.Stores), len(data.Keys), len(data.Latest)), "1 1 1 1")
			equal(t, fmt.Sprint(data.Limiters[0].Refused, data.Keys[0].Refusals, data.Latest[0].Count), "3 3 3")
			equal(t, data.Stores[0].State, "working")
		}
		equal(t, alone.data().Scope, "process")

		store.set(refuses)
		time.Sleep(late)
		data := b.data()
		if data.Unread == "" || data.Unshared == "" || data.headline() != "0 2 0" {
			t.Errorf("without the store: got %+v, want its own two refusals, and the cause", data)
		}
		store.heal()
		time.Sleep(late)
		equal(t, b.data().headline(), "2 3 0")
	})
}

func TestTheMemoryDriverSharesNothing(t *testing.T) {
	o, _ := watching(t, dashboard.Config{Storage: memoryStore(t)})
	equal(t, o.data().Scope, "process")
}

func TestFleetInARollingDeploy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		start := func(most int) (operator, *faulty) {
			own := &faulty{rowsOf: store}
			o, _ := watching(t, dashboard.Config{Storage: own}, limiter.Config{Name: "api", Max: most, Storage: own})
			time.Sleep(late)
			return o, own
		}
		old, oldStore := start(5)
		a, _ := start(9)
		b, _ := start(9)
		data := a.data()
		equal(t, fmt.Sprint(data.Instances), "[{false true} {false false} {false false}]")
		equal(t, fmt.Sprint(data.Limiters[0].Limits, data.Limiters[1].Limits), "[5 per minute] [9 per minute]")

		old.expect(t, "200", get())
		time.Sleep(late)
		oldStore.set(refuses)
		time.Sleep(7 * time.Second)
		data = b.data()
		equal(t, data.Instances[0].Quiet, true)
		equal(t, data.headline(), "1 0 0")
		time.Sleep(5*time.Minute + late)
		equal(t, fmt.Sprint(a.data().Instances), "[{false false} {false false}]")
	})
}

func TestTheListOfBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret = "sk_live_hunter2"
		store := &faulty{}
		start := func() (operator, *limiter.Limiter) {
			o, limiters := watching(t, dashboard.Config{Storage: store, Operator: func(*fiber.Ctx) string { return " sam " }},
				limiter.Config{Name: "api", Max: 9, Window: "1h", Key: limiter.ByHeader("K"), Storage: store})
			return o, limiters[0]
		}
		a, api := start()
		a.expect(t, "200", get("K: "+secret))
		wish := a.orderFor("block", secret, 3600)
		wish.Reason = secret + " has leaked"
		a.carryOut(wish, "done")
		time.Sleep(time.Second)
		testserver.Must(t, api.Block(t.Context(), limiter.HeaderKey("K", "brief"), time.Minute))
		time.Sleep(late)

		b, _ := start()
		rows := func() (all []string) {
			for _, row := range b.blocks().Blocks {
				all = append(all, fmt.Sprintf("%s %ds by %q for %q%s", row.Limiter, (row.Until-row.Since)/1000, row.By, row.Reason, row.Unchecked))
			}
			return all
		}
		equal(t, fmt.Sprint(rows()), `[api 60s by "" for "" api 3600s by "sam" for "[the customer] has leaked"]`)
		time.Sleep(time.Minute)
		equal(t, len(rows()), 1)

		b.carryOut(order{Action: "unblock", Keys: []keyRef{b.blocks().Blocks[0].keyRef}}, "done")
		equal(t, len(a.blocks().Blocks), 0)
		equal(t, a.lookUp(secret)[0].uses(), "9 per hour: 1 used, 8 left")
		a.expect(t, "200", get("K: "+secret))

		testserver.Must(t, api.Block(t.Context(), limiter.HeaderKey("K", "last"), time.Hour))
		testserver.Must(t, api.Shutdown(t.Context()))
		equal(t, len(rows()), 1)
		testserver.Must(t, api.Unblock(t.Context(), limiter.HeaderKey("K", "last")))
		equal(t, len(rows()), 0)
	})
}

func TestALongListOfBlocksSaysThatItIsCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		o, limiters := watching(t, dashboard.Config{Storage: store}, limiter.Config{Name: "api", Key: limiter.ByHeader("K"), Storage: store})
		o.do("block", "by hand", 30, "done: Nothing is counted")
		for i := range 1200 {
			testserver.Must(t, limiters[0].Block(t.Context(), limiter.HeaderKey("K", fmt.Sprint(i)), time.Minute))
			if i == 498 {
				equal(t, o.blocks().Cut, false)
			}
		}
		time.Sleep(late)
		list, byHand := o.blocks(), 0
		for _, row := range list.Blocks {
			byHand += min(len(row.By), 1)
		}
		equal(t, fmt.Sprint(len(list.Blocks), " listed, cut ", list.Cut, ", ", byHand, " by hand"), "500 listed, cut true, 1 by hand")
		time.Sleep(time.Minute)
		equal(t, o.blocks().Cut, false)
	})
}

func TestABlockInAnotherInstancesMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		own := &faulty{rowsOf: store}
		a, _ := watching(t, dashboard.Config{Storage: own}, limiter.Config{Name: "api"})
		b, _ := watching(t, dashboard.Config{Storage: store}, limiter.Config{Name: "api"})
		a.expect(t, "200", get())
		a.do("block", client, 86400, "done")
		time.Sleep(late)

		row := b.blocks().Blocks[0]
		equal(t, row.Unchecked, "It was not checked, because the record is in another instance's memory, or the app has restarted.")
		equal(t, b.find(row.Key).LostHash, true)
		equal(t, b.post(order{Action: "unblock", Keys: []keyRef{row.keyRef}}, fromThePage).StatusCode(), 409)
		a.expect(t, "429", get())

		own.set(refuses) // as if it had ended, and its memory with it
		time.Sleep(5*time.Minute + late)
		equal(t, len(b.blocks().Blocks), 0)
	})
}

func TestInstancesThatBlockAtOnceLoseNothing(t *testing.T) {
	const instances, each = 4, 10
	redis := testserver.StartRedis(t)
	var all []operator
	for range instances {
		store := testserver.Storage(t, redis.Addr)
		o, _ := watching(t, dashboard.Config{Storage: store},
			limiter.Config{Name: "api", Key: limiter.ByHeader("K"), Storage: store, KeyPrefix: "shop:", StorageTimeout: patient})
		all = append(all, o)
	}
	var blocking sync.WaitGroup
	for i, o := range all {
		blocking.Go(func() {
			for n := range each {
				o.do("block", fmt.Sprint(i, "-", n), 3600, "done: Nothing is counted")
			}
		})
	}
	blocking.Wait()
	equal(t, len(all[0].blocks().Blocks), instances*each)

	testserver.Eventually(t, patient, "every instance to report", func() bool { return len(all[0].data().Instances) == instances })
	for _, key := range redis.Keys() {
		if !strings.HasPrefix(key, "shop:rl1_") || redis.Do("TTL", key) == "-1" {
			t.Errorf("%s has the TTL %s; want the limiters' prefix, and an end", key, redis.Do("TTL", key))
		}
	}
}

func TestAHundredInstancesAskLittleOfTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const instances, seconds = 100, 4
		store := &faulty{}
		var last operator
		for range instances {
			last, _ = watching(t, dashboard.Config{Storage: store}, limiter.Config{Name: "api", Max: 1, Window: "1h"})
			last.expect(t, "200 429", get())
			time.Sleep(time.Millisecond)
		}
		time.Sleep(late)
		before := store.calls.Load()
		for range seconds {
			last.expect(t, strings.Repeat("429 ", 100), get())
			time.Sleep(time.Second)
		}
		if calls := store.calls.Load() - before; calls > instances*seconds {
			t.Errorf("%d calls, want at most one a second for each instance, whatever the traffic", calls)
		}
		data := last.data()
		equal(t, len(data.Instances), instances)
		equal(t, data.headline(), "100 500 0")
	})
}

func TestLookUpWithoutTheOthersCountsAtLeast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faulty{}
		o, _ := watching(t, dashboard.Config{Storage: store}, limiter.Config{Name: "api", Max: 1, Window: "1h"})
		o.expect(t, "200 429", get())
		equal(t, o.find(client).AtLeast, false)
		store.set(refuses)
		time.Sleep(late)
		equal(t, o.find(client).AtLeast, true)
	})
}
