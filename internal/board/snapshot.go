package board

import "github.com/limiter/limiter/internal/board/fleet"

const shownKeys = 10

// snapshot is the page's figures.
type snapshot struct {
	*view
	StepSeconds int  `json:"stepSeconds"`
	MayManage   bool `json:"mayManage"`
	// How many refusals of the last five minutes are in no row of Keys, and in none of Refusals.
	NotInKeys   int64 `json:"notInKeys"`
	NotInLatest int64 `json:"notInLatest"`
}

func (b *Board) snapshot() *snapshot {
	b.pingStores()
	v := b.view()
	all := v.allRefusals()
	s := &snapshot{view: v, StepSeconds: fleet.StepSeconds, NotInKeys: all, NotInLatest: all}
	v.Keys = v.Keys[:min(len(v.Keys), shownKeys)]
	for _, key := range v.Keys {
		s.NotInKeys -= key.Refusals
	}
	var latest fleet.Latest
	offered := v.Refusals
	v.Refusals = nil
	for _, r := range offered {
		if latest.Admit(r.Key, r.Address) {
			v.Refusals = append(v.Refusals, r)
			s.NotInLatest -= r.Recent
		}
	}
	return s
}

func (v *view) allRefusals() (all int64) {
	for _, l := range v.Limiters {
		all += l.Refused + l.WouldRefuse + l.Unavailable
	}
	return all
}
