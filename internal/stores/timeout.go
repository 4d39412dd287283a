package stores

import (
	"context"
	"fmt"
	"time"

	"github.com/limiter/limiter/storage"
)

var errTimeout = fmt.Errorf("no answer within the storage timeout: %w", context.DeadlineExceeded)

// WithTimeout gives each call to counter a context that ends after timeout,
// and turns a panic into an error. The Counters from [New] need neither.
func WithTimeout(counter storage.Counter, timeout time.Duration) storage.Counter {
	return timed{counter, timeout}
}

type timed struct {
	counter storage.Counter
	timeout time.Duration
}

func (c timed) Apply(ctx context.Context, key string, op storage.Op) (res storage.Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	err = unpanic(func() (err error) {
		res, err = c.counter.Apply(ctx, key, op)
		return err
	})
	return res, err
}

// unpanic turns a panic into an error: on our goroutines it would be out of
// reach of the app's recover middleware, and would end the process.
func unpanic(call func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the backend panicked: %v", p)
		}
	}()
	return call()
}
