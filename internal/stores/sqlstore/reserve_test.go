package sqlstore

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// queuedPool hands its connections out in turn, and spares one for a minute.
type queuedPool struct{ free chan conn }

type pooledConn struct {
	conn
	pool queuedPool
	id   int
}

func (c pooledConn) release() { c.pool.free <- c }

func newQueuedPool(size int) queuedPool {
	p := queuedPool{make(chan conn, size)}
	for id := range size {
		p.free <- pooledConn{pool: p, id: id}
	}
	return p
}

func (p queuedPool) acquire(ctx context.Context) (conn, error) {
	select {
	case c := <-p.free:
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p queuedPool) spares(idle time.Duration) bool {
	return cap(p.free) >= roomyPool && idle < time.Minute
}

func (queuedPool) dropIdle() {}

// use takes a connection for one transaction, and returns its id.
func use(t *testing.T, r *reserve) (id int, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	c, err := r.acquire(ctx)
	if err != nil {
		return 0, err
	}
	synctest.Wait()
	r.release(c)
	return c.(pooledConn).id, nil
}

func TestKeptConnectionIsRenewedAndGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newQueuedPool(4)
		r, used := reserveOf(p), map[int]bool{}
		for range 25 {
			id, err := use(t, r)
			if err != nil || len(p.free) != 3 {
				t.Fatalf("got %v with %d of 4 free, want one connection kept", err, len(p.free))
			}
			used[id] = true
			time.Sleep(time.Second)
		}
		if len(used) != 3 {
			t.Errorf("used %d connections in 25 s, want another every 10 s", len(used))
		}
		time.Sleep(time.Minute)
		if len(p.free) != 4 {
			t.Errorf("%d of 4 are free after a quiet minute, want all", len(p.free))
		}
	})
}

func TestPlaceInTheQueueOutlastsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newQueuedPool(4)
		handlers := []conn{<-p.free, <-p.free, <-p.free, <-p.free}
		r := reserveOf(p)
		if _, err := use(t, r); err == nil {
			t.Fatal("want a timeout on a full pool")
		}
		go func() { <-p.free }() // a handler that comes after us
		synctest.Wait()
		handlers[0].release()
		if _, err := use(t, r); err != nil {
			t.Errorf("got %v, want the first connection that came free", err)
		}
		time.Sleep(2 * time.Minute)
	})
}
