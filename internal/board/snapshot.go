package board

import (
	"cmp"
	"slices"
	"time"

	"github.com/limiter/limiter/core"
)

const shownKeys = 10

// snapshot is the page's data. Counts are for the last five minutes, and times
// are Unix milliseconds.
type snapshot struct {
	Now       int64   `json:"now"`
	Started   int64   `json:"started"` // microseconds, to tell runs apart
	Sharing   sharing `json:"sharing"`
	MayManage bool    `json:"mayManage"`

	StepSeconds int    `json:"stepSeconds"`
	Admitted    counts `json:"admitted"`
	Refused     counts `json:"refused"`
	Unavailable counts `json:"unavailable"`

	Limiters []limiterRow `json:"limiters,omitempty"`
	Unlisted int          `json:"unlisted"`
	Stores   []storeRow   `json:"stores,omitempty"`
	Outages  []outageRow  `json:"outages,omitempty"` // newest first
	Keys     []keyRow     `json:"keys,omitempty"`    // most refused first
	Latest   []refusalRow `json:"latest,omitempty"`  // newest first
}

type limiterRow struct {
	Name     string   `json:"name"`
	Off      bool     `json:"off"`
	DryRun   bool     `json:"dryRun"`
	Limits   []string `json:"limits,omitempty"`
	CountsBy string   `json:"countsBy"`
	Paths    []string `json:"paths,omitempty"`
	Store    string   `json:"store"`

	Admitted    int64 `json:"admitted"`
	Refused     int64 `json:"refused"`
	WouldRefuse int64 `json:"wouldRefuse"`
	Unavailable int64 `json:"unavailable"`
	NoKey       int64 `json:"noKey"`
}

type subjectRow struct {
	Limiter string `json:"limiter"`
	Key     string `json:"key"`
	Outcome string `json:"outcome"`
}

type keyRow struct {
	subjectRow
	Refusals int64       `json:"refusals"`
	Sources  []sourceRow `json:"sources,omitempty"`
}

type sourceRow struct {
	Address  string `json:"address"`
	Refusals int64  `json:"refusals"`
}

type refusalRow struct {
	subjectRow
	Address string `json:"address"`
	Request string `json:"request"`
	Count   int64  `json:"count"`
	First   int64  `json:"first"`
	Time    int64  `json:"time"`
	Limit   string `json:"limit"`
	Blocked bool   `json:"blocked"`
	WaitTo  int64  `json:"waitTo"` // 0 if nobody knows
}

func (b *Board) snapshot() *snapshot {
	now, m := time.Now(), b.memory
	step := stepOf(now)
	out := &snapshot{
		Now: now.UnixMilli(), Started: m.started.Load(), Sharing: m.sharing, StepSeconds: stepSeconds,
		Admitted:    m.requests.finallyAdmitted(step),
		Refused:     m.requests.read(step, column(core.Refused)),
		Unavailable: m.requests.read(step, column(core.Unavailable)),
	}
	entries, unlisted := b.entries()
	stores := storesOf(entries)
	out.Unlisted = unlisted
	for _, e := range entries {
		out.Limiters = append(out.Limiters, e.row(step, stores))
	}
	for _, s := range stores {
		s.pingIfQuiet(now)
	}

	var past outages
	if m.tryLock() {
		out.Keys, out.Latest = m.mostRefused.rows(step), m.latest.shownRows()
		m.outages.settle(stores)
		past = m.outages
		m.unlock()
	}
	out.Stores, out.Outages = health(stores, &past)
	return out
}

func (e *entry) row(now uint32, stores []*store) limiterRow {
	decisions := &e.figures.decisions
	row := limiterRow{
		Name: e.Name, Off: e.Off, DryRun: e.DryRun, Limits: e.limitsInWords(), CountsBy: e.CountsBy, Paths: e.pathsInWords(),
		Admitted: decisions.total(now, core.Admitted), Refused: decisions.total(now, core.Refused),
		WouldRefuse: decisions.total(now, core.WouldRefuse), Unavailable: decisions.total(now, core.Unavailable),
		NoKey: decisions.total(now, core.NoKey),
	}
	for _, s := range stores {
		if s.ID == e.Store.ID {
			row.Store = s.name
		}
	}
	return row
}

func (s *subject) row(limiter *text) subjectRow {
	return subjectRow{Limiter: limiter.String(), Key: s.key.String(), Outcome: s.outcome.String()}
}

func (m *mostRefused) rows(now uint32) (rows []keyRow) {
	var refused []*candidate
	for g := range m {
		for i := range m[g] {
			c := &m[g][i]
			if c.refusals.sum > 0 && c.refusals.total(now) > 0 {
				refused = append(refused, c)
			}
		}
	}
	slices.SortStableFunc(refused, func(a, b *candidate) int { return cmp.Compare(b.refusals.sum, a.refusals.sum) })
	for _, c := range refused[:min(len(refused), shownKeys)] {
		rows = append(rows, keyRow{c.row(&c.limiterName), c.refusals.sum, c.sourceRows(now)})
	}
	return rows
}

func (c *candidate) sourceRows(now uint32) (rows []sourceRow) {
	for i := range c.sources {
		s := &c.sources[i]
		if s.refusals.total(now) > 0 {
			rows = append(rows, sourceRow{s.address.String(), s.refusals.sum})
		}
	}
	slices.SortStableFunc(rows, func(a, b sourceRow) int { return cmp.Compare(b.Refusals, a.Refusals) })
	return rows
}

func (l *latest) shownRows() (rows []refusalRow) {
	folds := slices.DeleteFunc(slices.Clone(l.rows[:]), func(f fold) bool { return f.turn == 0 })
	slices.SortFunc(folds, func(a, b fold) int { return cmp.Compare(b.turn, a.turn) })
	for i := range folds {
		f := &folds[i]
		row := refusalRow{
			subjectRow: f.row(&f.limiterName), Address: f.address.String(), Request: f.request.String(),
			Count: f.count, First: f.first, Time: f.time, Limit: limitWords(f.limit()), Blocked: f.blocked,
		}
		if f.outcome != core.Unavailable && waitIsKnown(f.blocked, f.inFlight, f.max) {
			row.WaitTo = f.waitTo
		}
		rows = append(rows, row)
	}
	return rows
}
