package board

import "slices"

// storeState is what the page says of a store.
type storeState string

const (
	storeLocal   storeState = "local"   // it cannot be lost
	storeUnasked storeState = "unasked" // it has not answered or failed yet
	storeWorking storeState = "working"
	storeFailing storeState = "failing" // its last call failed, but it is not known to be down
	storeDown    storeState = "down"
)

type storeRow struct {
	Name  string     `json:"name"`
	State storeState `json:"state"`
	Heard int64      `json:"heard"`
	// Since and Meanwhile are for an outage.
	Since     int64       `json:"since"`
	Meanwhile []policyRow `json:"meanwhile,omitempty"`
}

type policyRow struct {
	Limiters []string `json:"limiters"`
	Does     string   `json:"does"`
}

type outageRow struct {
	Store string `json:"store"`
	Began int64  `json:"began"`
	End   int64  `json:"end"`
	Cause string `json:"cause"`
}

// settle ends the outages whose end nobody reported, as when the Prefork child
// that saw one begin was killed.
func (list *outages) settle(stores []*store) {
	for _, s := range stores {
		last := list.last(s.id)
		heard, failed := s.news()
		if last != nil && last.end == 0 && s.Remote && !s.Down && heard > max(last.began, failed)+quietFor.Milliseconds() {
			last.end = heard
		}
	}
}

func health(stores []*store, past *outages) (rows []storeRow, history []outageRow) {
	for _, s := range stores {
		rows = append(rows, s.row(past.last(s.id)))
	}
	for i := range past {
		o := &past[i]
		known := slices.IndexFunc(stores, func(s *store) bool { return s.id == o.store })
		if known >= 0 {
			history = append(history, outageRow{stores[known].name, o.began, o.end, o.cause.String()})
		}
	}
	return rows, history
}

// row takes the store's last outage, or nil.
func (s *store) row(last *outage) storeRow {
	heard, failed := s.news()
	row := storeRow{Name: s.name, Heard: heard}
	if last != nil && last.end == 0 {
		row.Since = last.began
	}
	switch {
	case s.Down || row.Since != 0:
		row.State, row.Meanwhile = storeDown, s.policies()
	case !s.Remote && heard == 0 && failed == 0:
		row.State = storeLocal
	case failed > heard:
		row.State = storeFailing
	case heard == 0:
		row.State = storeUnasked
	default:
		row.State = storeWorking
	}
	return row
}

// policies says what the store's limiters do without it.
func (s *store) policies() (rows []policyRow) {
	for _, e := range s.users {
		if e.Off || e.DryRun || e.limiter == nil {
			continue
		}
		does := policyWords[e.Policy]
		i := slices.IndexFunc(rows, func(row policyRow) bool { return row.Does == does })
		if i < 0 {
			i = len(rows)
			rows = append(rows, policyRow{Does: does})
		}
		rows[i].Limiters = append(rows[i].Limiters, e.Name)
	}
	return rows
}
