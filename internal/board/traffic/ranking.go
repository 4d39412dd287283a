package traffic

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/limiter/limiter/core"
)

const (
	groups    = 256
	groupSize = 8
)

// subject is whose refusals add up.
type subject struct {
	limiter string
	key     core.KeyHash
	outcome core.Outcome
	address netip.Addr // the zero one where all addresses add up
}

// ranking keeps the subjects with most refusals in the last five minutes. A subject
// belongs to one group, where a newcomer replaces the least refused. So any number
// of lightly refused ones cannot push out a heavy one, and no count is too high.
type ranking[Detail any] struct {
	groups [groups][groupSize]candidate[Detail]
	turn   uint64
	// lossyUntil is the step from which no count that was replaced would still matter.
	lossyUntil uint32
}

type candidate[Detail any] struct {
	subject
	turn     uint64 // of its last refusal; 0 for an empty place
	refusals history
	detail   Detail
}

// add counts a refusal. hash is the subject's.
func (r *ranking[Detail]) add(s *subject, hash uint64, now uint32) *Detail {
	c := r.candidateFor(s, &r.groups[hash%groups], now)
	r.turn++
	c.turn = r.turn
	c.refusals.add(now)
	return &c.detail
}

func (r *ranking[Detail]) candidateFor(s *subject, group *[groupSize]candidate[Detail], now uint32) *candidate[Detail] {
	least := &group[0]
	for i := range group {
		c := &group[i]
		if c.turn != 0 && c.subject == *s {
			return c
		}
		if cmp.Or(cmp.Compare(c.refusals.total(now), least.refusals.total(now)), cmp.Compare(c.turn, least.turn)) < 0 {
			least = c
		}
	}
	if least.refusals.sum > 0 {
		r.lossyUntil = now + steps
	}
	*least = candidate[Detail]{subject: *s}
	return least
}

// copies returns the candidates, with their sums brought up to now.
func (r *ranking[Detail]) copies(now uint32) (all []*candidate[Detail]) {
	for g := range r.groups {
		for i := range r.groups[g] {
			if c := &r.groups[g][i]; c.turn != 0 {
				kept := *c
				kept.refusals.advance(now)
				all = append(all, &kept)
			}
		}
	}
	return all
}

func mostRefusedFirst[Detail any](all []*candidate[Detail]) []*candidate[Detail] {
	slices.SortFunc(all, func(a, b *candidate[Detail]) int { return cmp.Compare(b.refusals.sum, a.refusals.sum) })
	return all
}

// history is five minutes of one count.
type history struct {
	sum    int64
	step   uint32 // the newest
	counts [steps]uint32
}

func (h *history) add(now uint32) {
	h.advance(now)
	h.counts[h.step%steps]++
	h.sum++
}

func (h *history) total(now uint32) int64 {
	h.advance(now)
	return h.sum
}

// advance forgets what is older than five minutes.
func (h *history) advance(now uint32) {
	if now >= h.step+steps || now+steps <= h.step { // or the clock was set back
		*h = history{step: now}
	}
	for h.step < now {
		h.step++
		h.sum -= int64(h.counts[h.step%steps])
		h.counts[h.step%steps] = 0
	}
}
