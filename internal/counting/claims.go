package counting

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
)

// Claim is a cost to take from one key.
type Claim struct {
	Limiter *Limiter
	Key     core.Key
	Cost    int
	Limits  []core.Limit
}

// Reserved is what came of a Claim. Hold is nil if it took nothing.
type Reserved struct {
	Result core.Result
	Hold   *Hold
}

// ReserveAll takes all the claims or none. After a refusal, each has the Result of the
// one that refuses for longest.
func ReserveAll(ctx context.Context, claims []*Claim) ([]Reserved, error) {
	if len(claims) > MostTogether {
		return nil, fmt.Errorf("limiter: give ReserveAll at most %d claims", MostTogether)
	}
	var ds []*Decision
	var places []int // of ds in claims
	defer func() {
		for _, d := range ds {
			d.Free()
		}
	}()
	for i, claim := range claims {
		d := NewDecision()
		if limited, err := claim.prepare(ctx, d, ds); err != nil {
			return nil, err
		} else if limited {
			ds, places = append(ds, d), append(places, i)
		}
	}
	refusal, err := decideAllWithin(ctx, ds)
	if err != nil {
		return nil, err
	}

	reserved := slices.Repeat([]Reserved{{Result: NoLimit}}, len(claims))
	for n, d := range ds {
		if d.Vetoed {
			continue
		}
		r := &reserved[places[n]]
		r.Hold = d.Share()
		if failure := d.Limiter.finish(ctx, d, &r.Result); d == refusal {
			err = failure
		}
	}
	if refusal != nil {
		for i := range reserved {
			refusal.Summarize(&reserved[i].Result)
		}
	}
	return reserved, err
}

func (c *Claim) prepare(ctx context.Context, d *Decision, earlier []*Decision) (limited bool, err error) {
	if c == nil {
		return false, errors.New("limiter: a Claim is empty: make it with Limiter.Claim")
	}
	l := c.Limiter
	if limited, err = l.prepareCall(ctx, d, storage.Take, c.Key, c.Cost, c.Limits); !limited {
		return false, err
	}
	if slices.ContainsFunc(earlier, func(other *Decision) bool { return other.Hash == d.Hash }) {
		return false, fmt.Errorf("limiter %q: two claims are on one key. Make one, with both limits or the sum of the costs", l.Name)
	}
	return true, l.CanJoin()
}

func decideAllWithin(ctx context.Context, ds []*Decision) (*Decision, error) {
	if ctx.Done() == nil || !slices.ContainsFunc(ds, func(d *Decision) bool { return d.Limiter.store.Remote() }) {
		return DecideAll(ds), nil
	}
	var refusal *Decision
	if err := decideOrLeave(ctx, func() { refusal = DecideAll(ds) }, ds...); err != nil {
		return nil, err
	}
	return refusal, nil
}
