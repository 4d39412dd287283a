package standalone_test

import (
	"context"
	"fmt"
	"log"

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
