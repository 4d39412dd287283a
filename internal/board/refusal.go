package board

import (
	"time"

	"github.com/limiter/limiter/core"
)

// subject is whose refusals add up.
type subject struct {
	limiter uint64 // a tap's id
	key     core.KeyHash
	outcome core.Outcome
}

// refusal is one 429, 503 or refusal of a dry run.
type refusal struct {
	subject
	address      address
	time, waitTo int64 // Unix milliseconds
	blocked      bool

	limiterName, limitName, request text

	// The rest of the core.Limit.
	max, burst int
	window     time.Duration
	period     core.Period
	inFlight   bool
}

func refusalOf(limiter uint64, e *core.Decision, limit *core.Limit, now time.Time) refusal {
	r := refusal{
		subject: subject{limiter, e.Key, e.Outcome}, address: addressOf(e.Client),
		time: now.UnixMilli(), waitTo: now.Add(e.Reset).UnixMilli(), blocked: e.Blocked,
		max: limit.Max, burst: limit.Burst, window: limit.Window, period: limit.Period, inFlight: limit.InFlight,
	}
	r.limiterName.set(e.Limiter)
	r.limitName.set(limit.Name)
	if e.Method != "" {
		r.request.set(e.Method, " ", e.Path)
	}
	return r
}

func (r *refusal) limit() core.Limit {
	return core.Limit{Name: r.limitName.String(), Max: r.max, Burst: r.burst, Window: r.window, Period: r.period, InFlight: r.inFlight}
}

// waitIsKnown is false for a slot, which may be freed at any time, and for a limit that admits nothing.
func waitIsKnown(blocked, inFlight bool, limit int) bool { return blocked || !inFlight && limit > 0 }
