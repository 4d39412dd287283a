package limiter

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/log"

	"github.com/limiter/limiter/internal/breaker"
	"github.com/limiter/limiter/storage"
)

// Observer is told what limiters do. Its methods are called concurrently and
// on the request path, so they must be quick and must not call the limiter.
type Observer interface {
	// OnDecision is called for each request in a limiter's scope, and for each TakeKey.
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
	// Context is c.UserContext(), or the context given to TakeKey.
	Context context.Context
	// StorageTime is the wait for the store, or 0 if it was not asked.
	StorageTime time.Duration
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

func (d *decision) describe(e *Decision) {
	l, outcome := d.limiter, Refused
	switch {
	case d.allowed():
		outcome = Admitted
	case l.cfg.DryRun:
		outcome = WouldRefuse
	case !d.judged():
		outcome = Unavailable
	}
	e.Time, e.Limiter, e.Backend, e.Outcome = time.UnixMilli(d.op.Now), l.counter.name, l.counter.backend, outcome
	e.Result, e.Key, e.StorageTime = d.result(), d.hash, d.took
}

func (l *Limiter) observe(c *fiber.Ctx, d *decision) {
	var e Decision
	d.describe(&e)
	l.report(c, &e)
}

func (l *Limiter) observeNoKey(c *fiber.Ctx) {
	if l.cfg.Observer == nil {
		return
	}
	e := Decision{Time: time.UnixMilli(l.counter.now()), Limiter: l.counter.name, Backend: l.counter.backend, Outcome: NoKey}
	if e.Allowed = true; l.cfg.LimitFunc == nil {
		e.Limit, e.Remaining, e.Window = l.cfg.Max, l.cfg.Max, l.cfg.Expiration
	}
	l.report(c, &e)
}

func (l *Limiter) report(c *fiber.Ctx, e *Decision) {
	e.Client, e.Method, e.Path, e.Context = ClientIP(c), c.Method(), c.Path(), c.UserContext()
	l.cfg.Observer.OnDecision(*e)
}

// storeFailed reports err, if it is news, and returns it.
func (c *counter) storeFailed(err error) error {
	if err == nil || errors.Is(err, breaker.ErrDown) || errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if errors.Is(err, storage.ErrForeignValue) {
		c.foreignWarning.Do(func() {
			warn("%q found a value that is not a counter under one of its keys, and follows OnStorageError for that key; "+
				"check what else writes keys that start with %s", c.name, storedPrefix)
		})
	}
	c.tell(StorageFailed, err)
	return err
}

func (c *counter) storeChanged(err error) {
	if err == nil {
		log.Infof("limiter: %q has its store (%s) back, and counts there again", c.name, c.backend)
		c.tell(StorageRecovered, nil)
		return
	}
	meanwhile := [...]string{FailLocal: "counts in this process", FailOpen: "admits every request", FailClosed: "answers 503"}
	warn("%q lost its store (%s), and %s until it is back: %q", c.name, c.backend, meanwhile[c.policy], err)
	c.tell(StorageDown, err)
}

func (c *counter) tell(kind StorageEventKind, err error) {
	if c.observer != nil {
		c.observer.OnStorage(StorageEvent{c.name, c.backend, kind, err})
	}
}
