package storage

import "math"

const (
	// MaxBucket bounds a bucket's Max, and its Burst times its Window.
	MaxBucket = 1 << 51
	// longestDebt is 100 years.
	longestDebt = 36525 * 24 * 60 * 60 * 1000
)

// nextBucket counts in parts: a token is Window of them, and Max come back each
// millisecond. So nothing is rounded away, however fast or slow the rate.
//
// End is the millisecond by which the bucket is full, and Previous the parts that
// it will have to spare then. Count is the tokens that were missing at the last
// change. It bounds what a caller with a lagging clock, or a faster rate, sees.
//
// The floats hold whole numbers. They are what Lua has, and they cannot overflow.
func (s State) nextBucket(op *Op, res *Result) State {
	rate, token, cost := float64(op.Max), float64(op.Window), float64(op.Cost)
	burst, used := float64(op.Burst), float64(s.Count)
	owed := greater(float64(float64(s.End-op.Now)*rate)-float64(s.Previous), 0)
	changed := owed > float64(used*token)+float64(maxLag*rate)
	if changed {
		owed = used * token
	}
	owed = lesser(owed, 2*MaxBucket) // whatever was stored, the sums below stay exact
	// What the bucket has refilled since a take is not given back or charged again.
	fresh := lesser(cost*token, float64(max(op.Charged-op.Now, 0))*rate)
	switch {
	case op.Kind == Refund && fresh > 0 && owed > 0:
		owed, changed = max(owed-fresh, 0), true
	case op.Kind == Charge && fresh > 0:
		owed, changed = min(owed+fresh, 2*MaxBucket, longestDebt*rate), true
		used += cost
	}
	used = lesser(used, math.Ceil(owed/token))

	res.Allowed, res.RetryIn = cost <= greater(burst-used, 0), 0
	switch {
	case cost > burst: // it never fits, and is told the time to fill the bucket
		res.RetryIn = int64(math.Ceil(burst * token / rate))
	case !res.Allowed:
		res.RetryIn = int64(math.Ceil((owed - float64((burst-cost)*token)) / rate))
	case op.Kind == Take && cost > 0:
		owed, changed = owed+float64(cost*token), true
		used += cost
	}
	wait := math.Ceil(owed / rate)
	res.Remaining, res.ResetIn = int64(greater(burst-used, 0)), int64(wait)
	res.State = State{End: op.Now + int64(wait), Count: int64(used), Previous: int64(float64(wait*rate) - owed)}
	if changed {
		return res.State
	}
	return s
}

// lesser and greater are quicker than min and max, which look out for NaN.
func lesser(a, b float64) float64 {
	if b < a {
		return b
	}
	return a
}

func greater(a, b float64) float64 {
	if b > a {
		return b
	}
	return a
}
