package core

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Observer is told what limiters do. Its methods are called concurrently and
// on the request path, so they must be quick and must not call the limiter.
type Observer interface {
	// OnDecision is called for each request in a limiter's scope, and for each take
	// outside HTTP. Under All, a limiter that had room while another refused is left out.
	OnDecision(Decision)
	// OnStorage is called for each failed call to the store, and when the store
	// goes down or is back.
	OnStorage(StorageEvent)
}

// Outcome is what a limiter did with a request.
type Outcome uint8

const (
	// Admitted requests were within the limit, or passed under FailOpen.
	Admitted Outcome = iota
	// Refused requests got a 429.
	Refused
	// WouldRefuse is for requests that passed only because of DryRun.
	WouldRefuse
	// NoKey requests passed uncounted.
	NoKey
	// Unavailable requests got a 503, under FailClosed.
	Unavailable
)

// String returns the Outcome as a label, such as "would_refuse".
func (o Outcome) String() string {
	return [...]string{"admitted", "refused", "would_refuse", "no_key", "unavailable", "unknown"}[min(o, Unavailable+1)]
}

// Decision is one request's, or one TakeKey's, encounter with a limiter.
type Decision struct {
	Time    time.Time // on the limiter's clock, to the millisecond
	Limiter string    // its name
	Backend string    // "table", "prefork", "counter", or a driver's name such as "redis"
	Outcome Outcome
	Result
	Key KeyHash
	// Client, Method and Path are empty outside HTTP.
	Client netip.Addr
	// Method and Path point into buffers that the next request reuses: see [Decision.Clone].
	Method, Path string
	// Context is the request's (on Fiber v2, c.UserContext()), or the one given to TakeKey.
	Context context.Context
	// StorageTime is the wait for the store, or 0 if it was not asked.
	StorageTime time.Duration
	// StorageErr is why the store did not answer, if the Result is Degraded.
	StorageErr error
}

// Clone returns a Decision that can be kept after OnDecision returns.
func (d Decision) Clone() Decision {
	d.Method, d.Path = strings.Clone(d.Method), strings.Clone(d.Path)
	return d
}

// StorageEvent is news of a limiter's store.
type StorageEvent struct {
	Limiter, Backend string
	Kind             StorageEventKind
	Err              error // nil for StorageRecovered
}

// StorageEventKind says what happened to a store.
type StorageEventKind uint8

const (
	// StorageFailed is one call that failed.
	StorageFailed StorageEventKind = iota
	// StorageDown means that requests have stopped waiting for the store.
	StorageDown
	// StorageRecovered means that they count in the store again.
	StorageRecovered
)

// Observers combines observers, which are called in order. Nil ones are left out.
func Observers(observers ...Observer) Observer {
	return observerList(slices.DeleteFunc(slices.Clone(observers), func(o Observer) bool { return o == nil }))
}

type observerList []Observer

// Members lets a limiter find a dashboard in the list.
func (list observerList) Members() []Observer { return list }

func (list observerList) OnDecision(d Decision) {
	for _, o := range list {
		o.OnDecision(d)
	}
}

func (list observerList) OnStorage(e StorageEvent) {
	for _, o := range list {
		o.OnStorage(e)
	}
}
