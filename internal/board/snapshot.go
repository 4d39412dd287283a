package board

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/limiter/limiter/core"
)

const shownClients = 10

// snapshot is the page's data. Counts are for the last five minutes.
type snapshot struct {
	StepSeconds int          `json:"stepSeconds"`
	Admitted    [steps]int64 `json:"admitted"` // oldest first
	Refused     [steps]int64 `json:"refused"`
	Limiters    []limiterRow `json:"limiters"`
	Clients     []clientRow  `json:"clients"`
	Latest      []refusalRow `json:"latest"` // newest first
}

type limiterRow struct {
	Name        string `json:"name"`
	Backend     string `json:"backend"`
	Health      string `json:"health"`
	Limit       int    `json:"limit"`
	WindowMS    int64  `json:"windowMs"`
	Admitted    int64  `json:"admitted"`
	Refused     int64  `json:"refused"`
	WouldRefuse int64  `json:"wouldRefuse"`
}

type who struct {
	Limiter string     `json:"limiter"`
	Address netip.Addr `json:"address"`
	Key     string     `json:"key"`
}

type clientRow struct {
	who
	Refused int64 `json:"refused"`
}

type refusalRow struct {
	who
	Time   time.Time `json:"time"`
	Method string    `json:"method"`
	Path   string    `json:"path"`
	DryRun bool      `json:"dryRun"`
}

func (d *Board) snapshot() *snapshot {
	out := &snapshot{StepSeconds: int(step / time.Second), Limiters: []limiterRow{}, Clients: []clientRow{}, Latest: []refusalRow{}}
	known, now := *d.byName.Load(), d.now()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		out.addLimiter(name, known[name], now)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for _, c := range d.clients {
		if !c.stale(time.Now()) {
			out.Clients = append(out.Clients, clientRow{who{c.limiter, c.address, c.key.String()}, c.refused})
		}
	}
	slices.SortStableFunc(out.Clients, func(a, b clientRow) int { return cmp.Compare(b.Refused, a.Refused) })
	out.Clients = out.Clients[:min(len(out.Clients), shownClients)]
	for i := range d.latest {
		r := &d.latest[(d.next-1-i+maxLatest)%maxLatest]
		out.Latest = append(out.Latest, refusalRow{who{r.limiter, r.address, r.key.String()}, r.time, string(r.method), string(r.path), r.dryRun})
	}
	return out
}

func (out *snapshot) addLimiter(name string, s *limiterStats, now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(now)
	row := limiterRow{Name: name, Backend: s.backend, Health: "ok", Limit: s.limit.Max, WindowMS: s.limit.Window.Milliseconds()}
	if failed := s.failedAt.Load(); s.down.Load() {
		row.Health = "down"
	} else if failed != 0 && now <= failed {
		row.Health = "errors"
	}
	for i := range int64(steps) {
		counts := &s.history[(now+1+i)%steps]
		admitted := counts[core.Admitted] + counts[core.WouldRefuse]
		refused := counts[core.Refused] + counts[core.Unavailable]
		out.Admitted[i] += admitted
		out.Refused[i] += refused
		row.Admitted += admitted
		row.Refused += refused
		row.WouldRefuse += counts[core.WouldRefuse]
	}
	out.Limiters = append(out.Limiters, row)
}
