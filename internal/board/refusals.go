package board

import (
	"net/netip"
	"time"

	"github.com/limiter/limiter/core"
)

const (
	maxClients = 64
	maxLatest  = 50
	maxPath    = 200
)

// client counts one key's refusals by the Space-Saving method: when the list is
// full a newcomer takes over the lowest rank, so that a heavy client gets in
// however many light ones there are.
type client struct {
	limiter string
	key     core.KeyHash
	address netip.Addr
	refused int64 // since it entered the list
	rank    int64 // refused, plus the rank it took over
	last    time.Time
}

type refusal struct {
	time         time.Time
	limiter      string
	key          core.KeyHash
	address      netip.Addr
	dryRun       bool
	method, path []byte // reused, so that a flood makes no garbage
}

func (c *client) stale(now time.Time) bool { return now.Sub(c.last) > steps*step }

func (d *Board) refused(e *core.Decision) {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()

	c := d.clientFor(e, now)
	c.refused++
	c.rank++
	c.address, c.last = e.Client, now

	if len(d.latest) < maxLatest {
		d.latest = append(d.latest, refusal{})
	}
	r := &d.latest[d.next]
	d.next = (d.next + 1) % maxLatest
	*r = refusal{
		now, e.Limiter, e.Key, e.Client, e.Outcome == core.WouldRefuse,
		append(r.method[:0], e.Method...), append(r.path[:0], e.Path[:min(len(e.Path), maxPath)]...),
	}
}

func (d *Board) clientFor(e *core.Decision, now time.Time) *client {
	for i := range d.clients {
		if c := &d.clients[i]; c.key == e.Key && c.limiter == e.Limiter && !c.stale(now) {
			return c
		}
	}
	if len(d.clients) < maxClients {
		d.clients = append(d.clients, client{})
	}
	lowest := &d.clients[0]
	for i := range d.clients {
		c := &d.clients[i]
		if c.stale(now) {
			c.rank = 0
		}
		if c.rank < lowest.rank {
			lowest = c
		}
	}
	*lowest = client{limiter: e.Limiter, key: e.Key, rank: lowest.rank}
	return lowest
}
