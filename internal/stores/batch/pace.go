package batch

import "time"

const (
	manyEntries = 24
	far         = 500 * time.Microsecond
)

// pace decides how many batches may be in the store at once.
type pace struct {
	lastSend  time.Time
	roundTrip time.Duration
}

// calls returns how many may, up to most, given the entries that are waiting.
func (p *pace) calls(most, waiting int, now time.Time) int {
	switch {
	case p.roundTrip > far || now.Sub(p.lastSend) > 4*far:
		// The store is distant or slow. Waiting for the call ahead would add a
		// whole round trip to each request.
		return most
	case waiting >= manyEntries:
		// The store can work on one large batch while we hand out the answers of another.
		return min(2, most)
	}
	return 1 // the fewer the calls, the less each request costs
}

// answeredAfter follows the quickest recent round trip: a slower one may only
// have waited for a core.
func (p *pace) answeredAfter(took time.Duration) {
	p.roundTrip = min(took, p.roundTrip+took/8)
}
