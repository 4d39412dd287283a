package count

import (
	"context"
	"math"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/ledger"
)

// connection is what all the limiters on one client or Storage share.
type connection struct {
	*batch.Batcher
	notAtomic report.Once

	mu         sync.Mutex
	counters   []weak.Pointer[Counter]
	lastLogged time.Time // a failed call
}

// connections holds a weak.Pointer[connection] for each client.
var connections sync.Map

// connect joins the limiters that count through client.
func (c *Counter) connect(client any, driver batch.Driver) *remote {
	conn := new(connection)
	conn.Batcher = batch.New(driver, c.Timeout, func(cause error) { announce(conn.users(), cause) })
	if reflect.ValueOf(client).Comparable() {
		conn = share(client, conn)
	}
	conn.Allow(c.Timeout)
	c.connection = conn
	return &remote{batcher: conn.Batcher, prefix: c.KeyPrefix, timeout: c.Timeout, mostCharge: math.MaxInt64}
}

// share returns the connection that client has already, or else fresh.
func share(client any, fresh *connection) *connection {
	pointer := weak.Make(fresh)
	for {
		known, loaded := connections.LoadOrStore(client, pointer)
		if !loaded {
			runtime.AddCleanup(fresh, func(client any) { connections.CompareAndDelete(client, pointer) }, client)
			return fresh
		}
		if conn := known.(weak.Pointer[connection]).Value(); conn != nil {
			return conn
		}
		connections.CompareAndDelete(client, known)
	}
}

func (conn *connection) join(c *Counter) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if len(conn.counters) == cap(conn.counters) {
		conn.counters = slices.DeleteFunc(conn.counters, func(p weak.Pointer[Counter]) bool { return p.Value() == nil })
	}
	conn.counters = append(conn.counters, weak.Make(c))
}

func (conn *connection) users() (counters []*Counter) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	for _, pointer := range conn.counters {
		if c := pointer.Value(); c != nil {
			counters = append(counters, c)
		}
	}
	return counters
}

// remote is one limiter's use of a connection.
type remote struct {
	batcher    *batch.Batcher
	prefix     string
	timeout    time.Duration
	mostCharge int64
}

func (r *remote) Apply(ctx context.Context, call *ledger.Call) batch.Answer {
	return r.batcher.Apply(ctx, call.Stored(r.prefix), &call.Op, r.timeout)
}

func (r *remote) ApplyAll(ctx context.Context, calls []ledger.Call, answers []batch.Answer) {
	requests := make([]batch.Request, 0, batch.FewRequests)
	for i := range calls {
		requests = append(requests, batch.Request{Key: calls[i].Stored(r.prefix), Op: calls[i].Op})
	}
	r.batcher.ApplyAll(ctx, requests, answers, r.timeout)
}

func (r *remote) Down(key keyhash.Hash) error {
	return r.batcher.Down(func() string { return key.Stored(r.prefix) })
}

func (r *remote) Bulk() (int, int64) { return r.batcher.Bulk(), r.mostCharge }
