package behaviour

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/dashboard"
)

// prepaying starts an instance on the fake clock, whose client has just become busy enough for a purse.
func prepaying(t *testing.T, cfg limiter.Config) (operator, *faulty) {
	store := &faulty{}
	cfg.Name, cfg.Max, cfg.Window, cfg.Prepay, cfg.Storage = "api", 100_000, "1h", true, store
	o, _ := watching(t, dashboard.Config{}, cfg)
	t.Cleanup(func() { time.Sleep(2 * time.Second) }) // for the units to go back
	o.expect(t, "200 200 200 200 200 200 200 200", get())
	synctest.Wait()
	before := store.calls.Load()
	o.expect(t, "200", get())
	if calls := store.calls.Load() - before; calls > 0 {
		t.Fatalf("the ninth request made %d calls, want it to be prepaid", calls)
	}
	return o, store
}

func TestLookUpShowsPrepaidUnits(t *testing.T) {
	chosen := func(*fiber.Ctx) limiter.Limit { return limiter.Limit{Max: 100_000, Window: time.Hour} }
	for name, cfg := range map[string]limiter.Config{"by the Config": {}, "by the record": {LimitFunc: chosen}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o, _ := prepaying(t, cfg)
				equal(t, o.lookUp(client)[0].uses(), "100,000 per hour: 24 used (up to 16 of them prepaid), 99,976 left")
				equal(t, o.verdicts(client), "api allowed")
				time.Sleep(time.Second)
				equal(t, o.lookUp(client)[0].uses(), "100,000 per hour: 9 used, 99,991 left")
			})
		})
	}
}

func TestABlockFromThePageEndsPrepayingAtOnce(t *testing.T) {
	for _, typed := range []string{"the key", "its hash"} {
		t.Run(typed, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				o, _ := prepaying(t, limiter.Config{})
				wish := o.orderFor("block", client, 60)
				if typed == "its hash" {
					wish.Text = wish.Keys[0].Key
				}
				o.carryOut(wish, "done")
				o.expect(t, "429", get())
			})
		})
	}
}

func TestPrepaidRequestsDoNotVouchForTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, store := prepaying(t, limiter.Config{})
		store.set(refuses)
		defer store.heal()
		o.expect(t, "200", get())
		o.data() // which starts a check
		synctest.Wait()
		equal(t, o.data().Stores[0].State, "down")
		equal(t, o.data().headline(), "10 0 0")
	})
}
