package board

import (
	"slices"
	"time"

	"github.com/limiter/limiter/internal/board/fleet"
)

const shownKeys = 10

// view is all that this process can learn of the fleet.
type view struct {
	*fleet.View
	Now         int64  `json:"now"`
	StepSeconds int    `json:"stepSeconds"`
	Scope       scope  `json:"scope"`
	ID          string `json:"id"`
	Name        string `json:"name"`
	MayManage   bool   `json:"mayManage"`
	// Unread says why other processes are missing, and Unshared why they miss this one.
	Unread   string `json:"unread,omitempty"`
	Unshared string `json:"unshared,omitempty"`
	// How many refusals of the last five minutes are in none of the page's Keys, and in none of its Refusals.
	NotInKeys   int64 `json:"notInKeys"`
	NotInLatest int64 `json:"notInLatest"`
}

func (b *Board) view() *view {
	var others []*fleet.Report
	var err error
	if b.exchange != nil {
		others, err = b.exchange.Others()
	}
	now := time.Now()
	v := &view{Now: now.UnixMilli(), StepSeconds: fleet.StepSeconds, Scope: b.scope, ID: b.id, Name: b.name, Unread: errorText(err)}
	v.Unshared, _ = b.unshared.Load().(string)
	v.View = fleet.Merge(append([]*fleet.Report{b.report(now)}, others...), now)
	return v
}

// snapshot is the view, with only the rows that the page shows.
func (b *Board) snapshot() *view {
	b.pingStores()
	v := b.view()
	for _, l := range v.Limiters {
		v.NotInKeys += l.Refused + l.WouldRefuse + l.Unavailable
	}
	v.NotInLatest = v.NotInKeys
	v.Keys = v.Keys[:min(len(v.Keys), shownKeys)]
	for _, key := range v.Keys {
		v.NotInKeys -= key.Refusals
	}
	var latest fleet.Latest
	v.Refusals = slices.DeleteFunc(v.Refusals, func(r fleet.Refusal) bool { return !latest.Admit(r.Key, r.Address) })
	for _, r := range v.Refusals {
		v.NotInLatest -= r.Recent
	}
	return v
}
