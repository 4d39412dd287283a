package counting

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/watch"
	"github.com/limiter/limiter/storage"
)

// Listing is a limiter as dashboards see it: a watch.Limiter.
type Listing struct {
	*Limiter
	Kind keys.Kind
}

// Settings returns the part of a Description that is known before the limiter is open.
func (l Listing) Settings() watch.Description {
	o := &l.options
	d := watch.Description{
		Site: l.Name, Name: l.Name, CountsBy: l.Kind.Label, Varies: l.chosenByCallback(), Lockout: slices.Clone(o.Lockout),
		Off: l.Plan.Off, DryRun: o.DryRun, Policy: o.OnStorageError, KeyPrefix: strings.TrimSpace(o.KeyPrefix),
	}
	for i := range l.Plan.Defaults {
		d.Limits = append(d.Limits, limits.Public(&l.Plan.Defaults[i]))
	}
	if d.Limits == nil {
		d.Limits = []core.Limit{l.Plan.First()}
	}
	return d
}

func (l Listing) chosenByCallback() bool { return l.options.Chooses && !l.Plan.Overrides }

// Describe needs a limiter that is open.
func (l Listing) Describe() watch.Description {
	d := l.Settings()
	d.Store = l.store.Describe()
	return d
}

// Locate has nothing to do without routes.
func (Listing) Locate(any) {}

// Keys returns the keys that an operator's text may stand for.
func (l Listing) Keys(text string) []core.Key { return l.Kind.Find(text) }

// Ping writes to the store.
func (l Listing) Ping() error { return l.store.Ping() }

// on prepares an operation on a target.
func (l Listing) on(t watch.Target, kind storage.Kind, chosen []storage.Limit) *Decision {
	d := new(Decision)
	if t.Key != (core.Key{}) {
		l.Prepare(d, kind, bytesOf(t.Key), chosen, 1)
		return d
	}
	l.begin(d, kind, chosen, 1)
	l.store.AddressByHash(&d.Step, keyhash.Hash(t.Hash))
	return d
}

// Standing reads a key's record. A store that fails is an error under every policy.
func (l Listing) Standing(t watch.Target) (watch.Standing, error) {
	if l.store.OnlyIncrements() {
		return watch.Standing{}, errors.ErrUnsupported
	}
	standing := watch.Standing{PlanKnown: len(t.Plan) > 0 || !l.chosenByCallback() && !t.Stray}
	chosen := limits.None
	if standing.PlanKnown {
		chosen = l.Plan.Choose(t.Plan, new([]storage.Limit), l.Name)
	}
	d := l.on(t, storage.Peek, chosen)
	if l.Decide(d); d.Err != nil {
		return watch.Standing{}, d.Err
	}

	now := d.Op.At
	standing.Prepaid = d.Record.Prepaid(now)
	counts := slices.DeleteFunc(d.Record.Counts, func(c storage.Count) bool { return c.Ends() <= now })
	standing.BlockedFor, standing.LockedFor = timeUntil(d.Record.BlockedUntil, now), timeUntil(d.Record.LockedUntil, now)
	standing.Empty = len(counts) == 0 && standing.BlockedFor == 0 && standing.LockedFor == 0
	if standing.PlanKnown {
		standing.Uses = usesUnder(chosen, counts, now)
	} else {
		standing.Uses = usesIn(counts, now)
	}
	return standing, nil
}

func timeUntil(end, now int64) time.Duration {
	return time.Duration(max(end-now, 0)) * time.Microsecond
}

// usesUnder judges counts without their record's penalty, which would hide what is left.
func usesUnder(chosen []storage.Limit, counts []storage.Count, now int64) (uses []watch.Use) {
	var result storage.Result
	record := storage.Record{Counts: counts}
	record.Apply(&storage.Op{Kind: storage.Peek, At: now, Cost: 1, Limits: chosen}, &result)
	for _, u := range result.Usages {
		if u.Limit.Algorithm != storage.Unlimited {
			uses = append(uses, watch.Use{
				Limit: limits.Public(u.Limit), Counted: *u.Limit, LimitKnown: true,
				Used: u.Used, Granted: u.Size - u.Limit.Size(), Left: u.Remaining, Fits: u.Fits, Wait: timeUntil(u.Wait, 0),
			})
		}
	}
	return uses
}

// usesIn reads each count by the limit that it describes. One in process describes none,
// and the Config's limit of the same ID may have another Max than the key's plan.
func usesIn(counts []storage.Count, now int64) (uses []watch.Use) {
	for i := range counts {
		c := &counts[i]
		switch limit, known := c.Limit(); {
		case limit.IsPrepaid():
		case known:
			uses = append(uses, usesUnder([]storage.Limit{limit}, counts, now)...)
		default:
			uses = append(uses, watch.Use{Counted: storage.Limit{Algorithm: c.Algorithm}, Used: int64(c.Used), Granted: c.Granted})
		}
	}
	return uses
}

// Block refuses a key, and tells the dashboards.
func (l Listing) Block(t watch.Target, block watch.Block) error {
	defer l.forget(t)
	return l.block(context.Background(), l.on(t, storage.Block, limits.None), block)
}

// Unblock ends a block or a lockout.
func (l Listing) Unblock(t watch.Target) error {
	return l.change(t, l.on(t, storage.Unblock, limits.None))
}

// Reset clears a key's record.
func (l Listing) Reset(t watch.Target) error {
	return l.change(t, l.on(t, storage.Reset, limits.None))
}

// Grant raises one of a key's limits until its window ends.
func (l Listing) Grant(t watch.Target, limit storage.Limit, amount int64) error {
	d := l.on(t, storage.Grant, []storage.Limit{limit})
	d.Op.Changes = []storage.Change{{Limit: &limit, Amount: amount}}
	return l.change(t, d)
}

func (l Listing) change(t watch.Target, d *Decision) error {
	l.Decide(d)
	l.forget(t)
	return d.Err
}

// forget makes a change by hash hold here at once. It cannot tell whose cached refusal
// or prepaid units it outdates, so they all go.
func (l Listing) forget(t watch.Target) {
	if t.Key == (core.Key{}) {
		l.store.ForgetRefusals()
		l.prepay.closeAll()
	}
}
