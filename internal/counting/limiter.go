// Package counting is a limiter without HTTP. It decides whether a key is within its
// limits, follows the policy when the store fails, and keeps what has been taken.
package counting

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores"
)

// Limiter is one limiter's limits and records.
type Limiter struct {
	// Name is empty until an unnamed limiter is opened.
	Name     string
	Plan     *limits.Plan
	Observer *report.Observer // nil if there is none

	options Options
	lockout []int64
	store   *stores.Store
	leases  leases
	waiters waiters

	thresholds []int64 // nil if there are none
	prepay     *prepay // nil unless there is a round trip to save

	calls   tasks // to the store
	notices tasks // calls of OnThreshold

	droppedWarning report.Once
}

// New checks the options. The Limiter must be opened before it counts.
func New(o Options) (*Limiter, error) {
	plan, err := o.plan()
	if err := errors.Join(o.check(), o.checkIncrements(plan), o.checkThresholds(plan), o.checkLockout(plan), err); err != nil {
		return nil, err
	}
	l := &Limiter{Name: o.name(), Plan: plan, Observer: report.NewObserver(o.Observer, o.Log), options: o, thresholds: risingPercents(o.Thresholds)}
	l.options.Secret = []byte(string(o.Secret)) // the app may wipe its own
	for _, step := range o.Lockout {
		l.lockout = append(l.lockout, step.Microseconds())
	}
	return l, nil
}

// Open gives l its records, and does not wait for the store. identity goes into the stored
// keys. In a Prefork child, twin is how many limiters of that identity it has made before.
func (l *Limiter) Open(name, identity string, twin int) {
	o := &l.options
	l.Name = name
	l.store = stores.Open(stores.Options{
		Name: name, Identity: identity, Secret: string(o.Secret), Refunds: o.Refunds, Sliding: o.Sliding, Defaults: l.Plan.Defaults,
		Storage: o.Storage, Custom: o.Counter, KeyPrefix: strings.TrimSpace(o.KeyPrefix), Prefork: o.Prefork, Twin: twin,
		MaxKeys: cmp.Or(o.MaxKeys, 1<<20), Policy: o.OnStorageError, Timeout: cmp.Or(o.StorageTimeout, time.Second),
		Log: o.Log, Observer: l.Observer, Paid: l.tell,
	})
	if o.Prepay && l.store.Remote() {
		l.prepay = &prepay{limiter: l}
	}
}

// OpenByName is Open for a limiter that has a Name.
func (l *Limiter) OpenByName(twin int) { l.Open(l.Name, "name "+l.Name, twin) }

// HasStore reports whether the Config names a Storage or a Counter.
func (l *Limiter) HasStore() bool { return l.options.Storage != nil || l.options.Counter != nil }

// Link is what a public type embeds to hold a value of this package, with no field
// or method that users see.
type Link[T any] struct{ target *T }

func (l *Link[T]) link() *Link[T] { return l }

// Attach makes the Link in owner hold l.
func Attach(owner interface{ link() *Link[Limiter] }, l *Limiter) { owner.link().target = l }

// AttachHold is Attach for a Hold. A generic function would move owner to the heap.
func AttachHold(owner interface{ link() *Link[Hold] }, h *Hold) { owner.link().target = h }

// LinkTo returns a Link that holds target.
func LinkTo[T any](target *T) Link[T] { return Link[T]{target} }

// Follow returns what a Link holds.
func Follow[T any](l Link[T]) *T { return l.target }
