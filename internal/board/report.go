package board

import (
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/board/traffic"
)

// report returns what this process knows.
func (b *Board) report(now time.Time) *fleet.Report {
	step := fleet.StepOf(now)
	r := &fleet.Report{ID: b.id, Name: b.name, Started: b.started.UnixMilli(), Time: now.UnixMilli(), Homes: []string{b.name, b.family}}
	r.Admitted = b.requests.FinallyAdmitted(step)
	r.Refused = b.requests.Read(step, traffic.Column(core.Refused))
	r.Unavailable = b.requests.Read(step, traffic.Column(core.Unavailable))

	entries := b.entries()
	stores := storesOf(entries)
	for _, e := range entries {
		r.Limiters = append(r.Limiters, e.row(step, stores))
	}
	r.Unlisted = int(b.unlisted.Load())
	r.Stores, r.Outages = b.health.rows(stores, now)
	b.refusals.Report(&r.Figures, now, limitWords)
	return r
}

func (e *entry) row(now uint32, stores []*store) fleet.Limiter {
	total := func(outcome core.Outcome) int64 { return e.decisions.Total(now, traffic.Column(outcome)) }
	return fleet.Limiter{
		ID: e.id, Name: e.Name, Off: e.Off, DryRun: e.DryRun, Limits: e.limitsInWords(), CountsBy: e.CountsBy,
		Paths: e.pathsInWords(), Store: nameOf(e.Store.ID, stores),
		Admitted: total(core.Admitted), Refused: total(core.Refused), WouldRefuse: total(core.WouldRefuse),
		Unavailable: total(core.Unavailable), NoKey: total(core.NoKey), Unlimited: e.decisions.Total(now, traffic.Unlimited),
	}
}
