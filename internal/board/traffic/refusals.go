package traffic

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/keyhash"
)

const (
	// reported is how many of the most refused keys, and of the most refused origins, a report has.
	reported = 50
	// keptFor is how long a refusal's address and path stay in reports.
	keptFor = 24 * time.Hour
)

// Refusals counts the 429s, the 503s and the refusals of dry runs. It follows 2,048
// keys, and as many origins: a key at one address.
type Refusals struct {
	mu      sync.Mutex
	keys    ranking[struct{}]
	origins ranking[run]
}

// run is an origin's refusals since a pause of five minutes, and the last of them.
type run struct {
	count               int64
	first, time, waitTo int64 // Unix milliseconds
	blocked             bool
	limit               core.Limit // but for its Name, which may point into a request
	limitName, request  text
}

var addressSeed = maphash.MakeSeed()

// Add counts a refusal under limit.
func (r *Refusals) Add(e *core.Decision, limit *core.Limit, now time.Time) {
	s, step := subject{limiter: e.Limiter, key: e.Key, outcome: e.Outcome}, fleet.StepOf(now)
	hash, address := keyhash.Hash(e.Key).Bits(), e.Client.As16()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keys.add(&s, hash, step)
	s.address = e.Client
	r.origins.add(&s, hash^maphash.Bytes(addressSeed, address[:]), step).add(e, limit, now.UnixMilli())
}

func (r *run) add(e *core.Decision, limit *core.Limit, now int64) {
	if now-r.time > fleet.Period.Milliseconds() {
		r.count, r.first = 0, now
	}
	r.count++
	r.time, r.waitTo, r.blocked = now, 0, e.Blocked
	if e.Outcome != core.Unavailable && (e.Blocked || WaitIsKnown(limit)) {
		r.waitTo = now + e.Reset.Milliseconds()
	}
	r.limit = *limit
	r.limit.Name = ""
	r.limitName.set(limit.Name)
	if e.Method == "" {
		r.request.set()
	} else {
		r.request.set(e.Method, " ", e.Path)
	}
}

// WaitIsKnown is false for a slot, which may be freed at any time, and for a limit that admits nothing.
func WaitIsKnown(limit *core.Limit) bool { return !limit.InFlight && limit.Max > 0 }

// Report writes the most refused keys, and the origins that are latest or most refused.
func (r *Refusals) Report(to *fleet.Figures, now time.Time, inWords func(core.Limit) string) {
	keys, origins, lossy := r.copies(fleet.StepOf(now))
	origins = slices.DeleteFunc(origins, func(c *candidate[run]) bool { return now.Sub(time.UnixMilli(c.detail.time)) > keptFor })
	for _, c := range keys[:min(len(keys), reported)] {
		if c.refusals.sum > 0 {
			to.Keys = append(to.Keys, fleet.Key{Subject: c.row(), Refusals: c.refusals.sum})
		}
	}
	heavy := map[uint64]bool{}
	for _, c := range origins[:min(len(origins), reported)] {
		heavy[c.turn] = true
	}
	slices.SortFunc(origins, func(a, b *candidate[run]) int { return cmp.Compare(b.turn, a.turn) })
	var latest fleet.Latest
	for _, c := range origins {
		if latest.Admit(c.key.String(), addressText(c.address)) || heavy[c.turn] {
			to.Refusals = append(to.Refusals, originRow(c, inWords))
		} else if c.refusals.sum > 0 {
			lossy = true
		}
	}
	to.AtLeast = lossy || len(keys) > reported && keys[reported].refusals.sum > 0
}

// copies keeps the lock, which each refusal needs, from the making of rows.
func (r *Refusals) copies(now uint32) (keys []*candidate[struct{}], origins []*candidate[run], lossy bool) {
	r.mu.Lock()
	keys, origins = r.keys.copies(now), r.origins.copies(now)
	lossy = now < max(r.keys.lossyUntil, r.origins.lossyUntil)
	r.mu.Unlock()
	return mostRefusedFirst(keys), mostRefusedFirst(origins), lossy
}

func (s *subject) row() fleet.Subject {
	return fleet.Subject{Limiter: s.limiter, Key: s.key.String(), Outcome: s.outcome.String()}
}

func originRow(c *candidate[run], inWords func(core.Limit) string) fleet.Refusal {
	last, limit := &c.detail, c.detail.limit
	limit.Name = last.limitName.String()
	return fleet.Refusal{
		Subject: c.row(), Address: addressText(c.address), Count: last.count, First: last.first, Recent: c.refusals.sum,
		Time: last.time, Request: last.request.String(), Limit: inWords(limit), Blocked: last.blocked, WaitTo: last.waitTo,
	}
}

func addressText(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.Unmap().String()
}
