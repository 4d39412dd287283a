package board

import "github.com/limiter/limiter/internal/keyhash"

const (
	groups       = 256
	groupSize    = 8
	maxAddresses = 3
)

// mostRefused keeps the keys with most refusals in the last five minutes. A key
// belongs to one group, where a newcomer replaces the least refused. So any number
// of lightly refused keys cannot push out a heavy one, and no count is too high.
type mostRefused [groups][groupSize]candidate

type candidate struct {
	subject
	limiterName text
	refusals    history
	// sources are the addresses that most of the refusals came from.
	sources [maxAddresses]source
}

type source struct {
	address  address
	refusals history
}

func (m *mostRefused) add(r *refusal, now uint32) {
	c := m.candidateFor(r, now)
	c.refusals.add(now)
	c.sourceFor(r.address, now).refusals.add(now)
}

func (m *mostRefused) candidateFor(r *refusal, now uint32) *candidate {
	group := &m[keyhash.Hash(r.key).Bits()%groups]
	least := &group[0]
	for i := range group {
		c := &group[i]
		if c.subject == r.subject {
			return c
		}
		if c.refusals.total(now) < least.refusals.total(now) {
			least = c
		}
	}
	*least = candidate{subject: r.subject, limiterName: r.limiterName}
	return least
}

func (c *candidate) sourceFor(addr address, now uint32) *source {
	least := &c.sources[0]
	for i := range c.sources {
		s := &c.sources[i]
		if s.address == addr {
			return s
		}
		if s.refusals.total(now) < least.refusals.total(now) {
			least = s
		}
	}
	*least = source{address: addr}
	return least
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
