package queue

import (
	"slices"

	"github.com/limiter/limiter/internal/counting/count"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/storage"
)

// claim is what a waiter needs from one limit.
type claim struct {
	op   storage.Op
	rule limits.Rule
}

func claimsOf(d *count.Decision) []claim {
	claims := make([]claim, len(d.Parts))
	for i := range d.Parts {
		claims[i] = claim{d.Parts[i].Op, *d.Parts[i].Rule}
		claims[i].op.Kind = storage.Take
	}
	return claims
}

// forecast is a key's counts at the time of some waiter's turn, if nobody else uses the key.
type forecast struct {
	at     int64
	states []storage.State
}

// after returns the forecast for the next waiter's turn. Its claims can all fit.
func (f forecast) after(claims []claim) forecast {
	states := slices.Clone(f.states)
	for at := f.at; ; {
		var wait int64
		for i, c := range claims {
			c.op.Now = at
			if c.rule.Limit.Period != 0 {
				c.rule.SetPeriod(&c.op, at)
			}
			var res storage.Result
			states[i] = f.states[i].Next(&c.op, &res)
			wait = max(wait, res.RetryIn)
		}
		if wait == 0 {
			return forecast{at, states}
		}
		at += wait
	}
}
