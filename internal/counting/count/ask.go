package count

import (
	"context"
	"errors"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/breaker"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/storage"
)

// apply carries out one part of d.
func (c *Counter) apply(ctx context.Context, d *Decision, p *Part) {
	if c.store != nil {
		c.ask(ctx, d, p)
		return
	}
	_ = c.table.Count(p.Slot, &p.Op, &p.Result) // a private table cannot fail
	p.answered(FromStore)
}

func (c *Counter) ask(ctx context.Context, d *Decision, p *Part) {
	switch {
	case d.Err != nil: // a request waits for a failing store only once
		c.withoutStore(ctx, d, p)
	case c.memory != nil && getset.InMemory(c.memory, p.Key, p.Hash.Bits(), &p.Op, &p.Result) == nil:
		p.Settled() // that driver cannot be lost, so the ledger need not follow its counts
		p.answered(FromStore)
	default:
		start := c.startClock()
		answer := c.ledger.Ask(ctx, &p.Hit)
		d.stopClock(start, &answer)
		c.accept(ctx, d, p, &answer)
	}
}

// applyAll carries out several parts of d, in one round trip if there are any.
func (c *Counter) applyAll(ctx context.Context, d *Decision, parts []*Part) {
	if c.connection == nil || len(parts) < 2 || d.Err != nil {
		for _, p := range parts {
			c.apply(ctx, d, p)
		}
		return
	}
	start := c.startClock()
	round := c.askAll(ctx, parts)
	defer round.Free()
	d.stopClock(start, &round.Answers[0])
	for i, p := range parts {
		c.accept(ctx, d, p, &round.Answers[i])
	}
}

func (c *Counter) askAll(ctx context.Context, parts []*Part) *ledger.Round {
	round := ledger.NewRound()
	for _, p := range parts {
		round.Hits = append(round.Hits, &p.Hit)
	}
	c.ledger.AskAll(ctx, round)
	return round
}

func (c *Counter) startClock() (start time.Time) {
	if c.Observer != nil && c.connection != nil {
		return time.Now()
	}
	return start
}

func (d *Decision) stopClock(start time.Time, answer *batch.Answer) {
	if !start.IsZero() && !errors.Is(answer.Err, breaker.ErrDown) {
		d.Took += time.Since(start)
	}
}

func (p *Part) answered(source Source) {
	p.Source, p.Fits = source, p.Result.Allowed
}

func (c *Counter) accept(ctx context.Context, d *Decision, p *Part, answer *batch.Answer) {
	if answer.Err == nil {
		p.answered(FromStore)
		return
	}
	d.Err = answer.Err
	if ctx.Err() == nil {
		c.reportFailure(answer, p.Op.Kind)
	}
	c.withoutStore(ctx, d, p)
}

// withoutStore follows the policy.
func (c *Counter) withoutStore(ctx context.Context, d *Decision, p *Part) {
	storage.State{}.Next(&p.Op, &p.Result)
	switch {
	case ctx.Err() != nil:
		d.Err = ctx.Err()
		p.Source, p.Fits, p.Result = FromNowhere, false, storage.Result{}
	case c.Policy == core.FailLocal || !p.Result.Allowed: // what can never fit needs no store to refuse
		c.ledger.Judge(&p.Hit, false)
		p.answered(FromFallback)
	default:
		p.Source, p.Fits = FromNowhere, c.Policy == core.FailOpen
		if p.Fits {
			c.ledger.Judge(&p.Hit, true)
		}
		p.Result = storage.Result{State: p.Result.State}
	}
}

// adjust carries out refunds and charges. What the store misses is paid later.
func (c *Counter) adjust(ctx context.Context, parts []*Part) {
	var space [limits.Most]*Part
	inStore := space[:0]
	for _, p := range parts {
		switch {
		case c.store == nil:
			_ = c.table.Count(p.Slot, &p.Op, &p.Result)
		case !p.Owed():
			inStore = append(inStore, p)
		default:
			c.ledger.Judge(&p.Hit, false)
		}
	}
	switch len(inStore) {
	case 0:
	case 1:
		answer := c.ledger.Ask(ctx, &inStore[0].Hit)
		c.oweIfFailed(inStore[0], &answer)
	default:
		round := c.askAll(ctx, inStore)
		for i, p := range inStore {
			c.oweIfFailed(p, &round.Answers[i])
		}
		round.Free()
	}
}

func (c *Counter) oweIfFailed(p *Part, answer *batch.Answer) {
	if answer.Err != nil {
		c.reportFailure(answer, p.Op.Kind)
		c.ledger.Judge(&p.Hit, false)
	}
}
