package board

import (
	"slices"
	"sync"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/board/fleet"
)

const (
	pingEvery = 4 * time.Second
	// newsLasts is how long a store is called working after it answered.
	newsLasts    = 3 * pingEvery
	longestCause = 200
)

// health is what this process has seen of its stores. Each is known by its watch.Store.ID.
type health struct {
	mu      sync.Mutex
	news    map[any]*news
	outages []*outage // newest first
}

type news struct {
	heard, failed, pinged time.Time
	pinging               bool
	outage                *outage // nil unless it is down
}

type outage struct {
	store any
	fleet.Outage
}

// of needs h.mu.
func (h *health) of(store any) *news {
	if h.news == nil {
		h.news = map[any]*news{}
	}
	if h.news[store] == nil {
		h.news[store] = new(news)
	}
	return h.news[store]
}

// hear is told of an outage by each limiter on the store.
func (h *health) hear(store any, kind core.StorageEventKind, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	n, now := h.of(store), time.Now()
	switch {
	case kind == core.StorageFailed:
		n.failed = now
	case kind == core.StorageDown && n.outage == nil:
		n.outage = &outage{store, fleet.Outage{Began: now.UnixMilli(), Cause: errorText(cause)}}
		h.outages = slices.Insert(h.outages[:min(len(h.outages), fleet.MostOutages-1)], 0, n.outage)
	case kind == core.StorageRecovered && n.outage != nil:
		n.outage.End = now.UnixMilli()
		n.heard, n.outage = now, nil
	}
}

// pingStores does not wait for the answers. Traffic is no proof that a store works: it
// may only read, or reach only some of the servers.
func (b *Board) pingStores() {
	for _, s := range storesOf(b.entries()) {
		i := slices.IndexFunc(s.users, func(e entry) bool { return e.obstacle() == "" })
		if s.Remote && !s.Down && i >= 0 {
			b.health.ping(s.ID, s.users[i].limiter.Ping)
		}
	}
}

func (h *health) ping(store any, ping func() error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := h.of(store)
	if n.pinging || time.Since(n.pinged) < pingEvery {
		return
	}
	n.pinging, n.pinged = true, time.Now()
	go func() {
		err := ping()
		h.mu.Lock()
		defer h.mu.Unlock()
		n.pinging = false
		if err == nil {
			n.heard = time.Now()
		} else {
			n.failed = time.Now()
		}
	}()
}

func (h *health) rows(stores []*store, now time.Time) (rows []fleet.Store, outages []fleet.Outage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range stores {
		rows = append(rows, h.of(s.ID).row(s, now))
	}
	for _, o := range h.outages {
		o.Store = nameOf(o.store, stores)
		outages = append(outages, o.Outage)
	}
	return rows, outages
}

func (n *news) row(s *store, now time.Time) fleet.Store {
	row := fleet.Store{Name: s.name, State: fleet.Unasked}
	if !n.heard.IsZero() {
		row.Heard = n.heard.UnixMilli()
	}
	switch {
	case n.outage != nil:
		row.State, row.Since, row.Meanwhile = fleet.Down, n.outage.Began, s.meanwhile()
	case s.Down: // since before the limiter was listed
		row.State, row.Meanwhile = fleet.Down, s.meanwhile()
	case n.failed.After(n.heard) && now.Sub(n.failed) < newsLasts:
		row.State = fleet.Failing
	case !s.Remote && s.users[0].limiter != nil:
		row.State = fleet.Local
	case now.Sub(n.heard) < newsLasts:
		row.State = fleet.Working
	}
	return row
}
