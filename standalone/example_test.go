package standalone_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/limiter/limiter/standalone"
)

func Example() {
	ctx := context.Background()
	jobs, err := standalone.New(standalone.Config{Name: "jobs", Max: 2})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		result, err := jobs.TakeKey(ctx, standalone.UserKey(42))
		fmt.Println(result.Allowed, result.Remaining, err)
	}
	// Output:
	// true 1 <nil>
	// true 0 <nil>
	// false 0 <nil>
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleReserveAll() {
	ctx := context.Background()
	jobs := must(standalone.New(standalone.Config{Name: "jobs", Max: 10}))
	pages := must(standalone.New(standalone.Config{Name: "pages", Limits: []standalone.Limit{{Max: 500, Period: standalone.Month}}}))
	user, org := standalone.UserKey("ann"), standalone.UserKey("acme")
	printJob := func() (pages int) { return 250 }
	run := func() error {
		holds, err := standalone.ReserveAll(ctx, jobs.Claim(user, 1), pages.Claim(org, 300))
		if err != nil {
			return err
		}
		if !holds[0].Allowed {
			return fmt.Errorf("over the limit on %s", holds[0].Limiter)
		}
		return holds[1].Settle(ctx, printJob())
	}

	fmt.Println(run())
	fmt.Println(run())
	fmt.Println(must(jobs.PeekKey(ctx, user)).Used, "job,", must(pages.PeekKey(ctx, org)).Used, "pages")
	// Output:
	// <nil>
	// over the limit on pages
	// 1 job, 250 pages
}

func ExampleLimiter_Grant() {
	ctx, key := context.Background(), standalone.UserKey("acme")
	monthly := standalone.Limit{Max: 1000, Period: standalone.Month}
	quota := must(standalone.New(standalone.Config{Name: "quota", Limits: []standalone.Limit{monthly}}))
	if err := quota.Grant(ctx, key, 500, monthly); err != nil {
		log.Fatal(err)
	}

	result := must(quota.PeekKey(ctx, key))
	fmt.Println(result.Limit, result.Granted)
	// Output: 1500 500
}

func ExampleLimiter_Wait() {
	ctx, jobs, start := context.Background(), []string{"first", "second", "third"}, time.Now()
	var store standalone.Storage // Redis, say, for workers in several processes
	callPartner := func(job string) { fmt.Println(job) }
	partner := must(standalone.New(standalone.Config{
		Name: "partner-api", Storage: store,
		Limits:         []standalone.Limit{{Max: 10, Window: time.Second, Burst: 1}}, // evenly spaced
		OnStorageError: standalone.FailClosed,                                        // never more, even in an outage
	}))
	for _, job := range jobs {
		if err := partner.Wait(ctx, standalone.CustomKey("all workers"), 1); err != nil {
			log.Print(err)
			break
		}
		callPartner(job)
	}

	fmt.Println("spaced out:", time.Since(start) > 150*time.Millisecond)
	// Output:
	// first
	// second
	// third
	// spaced out: true
}
