package sqlstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/stores/registry"
)

const (
	// roomyPool is the smallest pool that can spare a connection.
	roomyPool = 4
	// reviewEvery is how soon a connection goes back when the pool wants it.
	reviewEvery = 200 * time.Millisecond
	// renewEvery lets the pool's limit on a connection's age apply to ours too.
	renewEvery   = 10 * time.Second
	fetchTimeout = 30 * time.Second
)

// reserve keeps one connection of the pool between transactions. Otherwise each
// would queue behind all of the app's handlers, and time out.
type reserve struct {
	pool

	kept      chan conn
	keptAt    atomic.Int64 // Unix nanoseconds
	fetchedAt atomic.Int64
	fetching  atomic.Bool
	reviewing atomic.Bool
}

var reserves registry.Of[reserve]

// reserveOf returns the one reserve of p. With one each, a few Stores could keep
// all of the app's connections.
func reserveOf(p pool) *reserve {
	return reserves.Share(p, &reserve{pool: p, kept: make(chan conn, 1)})
}

// acquire returns the kept connection. While that is away, it takes whichever
// comes first: that one, or another from the pool.
func (r *reserve) acquire(ctx context.Context) (conn, error) {
	select {
	case c := <-r.kept:
		if since(&r.fetchedAt) > renewEvery && !r.fetching.Swap(true) {
			go func() { _ = r.fetchPatiently() }()
		}
		return c, nil
	default:
	}
	if !r.spares(0) {
		return r.pool.acquire(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	failed := make(chan error, 1)
	go func() {
		fetch := r.fetchPatiently
		if r.fetching.Swap(true) {
			fetch = func() error { return r.fetch(ctx) }
		}
		if err := fetch(); err != nil {
			failed <- err
		}
	}()
	select {
	case c := <-r.kept:
		return c, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// fetchPatiently keeps our place in the pool's queue after the caller has left.
// Only one runs at a time.
func (r *reserve) fetchPatiently() error {
	defer r.fetching.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	return r.fetch(ctx)
}

// fetch keeps a connection from the pool in place of the one that was kept.
func (r *reserve) fetch(ctx context.Context) error {
	c, err := r.pool.acquire(ctx)
	if err != nil {
		return err
	}
	r.fetchedAt.Store(time.Now().UnixNano())
	r.letGo()
	r.keep(c)
	return nil
}

// release takes back a connection that works.
func (r *reserve) release(c conn) {
	if r.spares(0) {
		r.keep(c)
	} else {
		c.release()
	}
}

func (r *reserve) keep(c conn) {
	r.keptAt.Store(time.Now().UnixNano())
	select {
	case r.kept <- c:
		r.reviewLater()
	default:
		c.release()
	}
}

func (r *reserve) letGo() {
	select {
	case c := <-r.kept:
		c.release()
	default:
	}
}

// reviewLater is why a Store needs no Close.
func (r *reserve) reviewLater() {
	if r.reviewing.Swap(true) {
		return
	}
	time.AfterFunc(reviewEvery, func() {
		r.reviewing.Store(false)
		if !r.spares(since(&r.keptAt)) {
			r.letGo()
		}
		if len(r.kept) > 0 {
			r.reviewLater()
		}
	})
}

func (r *reserve) dropIdle() {
	r.letGo()
	r.pool.dropIdle()
}

func since(unixNano *atomic.Int64) time.Duration { return time.Since(time.Unix(0, unixNano.Load())) }
