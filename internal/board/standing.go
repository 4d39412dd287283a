package board

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/board/traffic"
	"github.com/limiter/limiter/internal/watch"
	"github.com/limiter/limiter/storage"
)

// verdict is what would happen to a key's next request.
type verdict string

const (
	verdictUnused      verdict = "unused"
	verdictUnlimited   verdict = "unlimited"
	verdictExempt      verdict = "exempt"
	verdictAllowed     verdict = "allowed"
	verdictPlanUnknown verdict = "planUnknown"
	verdictRefused     verdict = "refused"
	verdictLockedOut   verdict = "lockedOut"
	verdictBlocked     verdict = "blocked"
	verdictFailed      verdict = "failed"
)

// standingRow is one key's record.
type standingRow struct {
	fleet.KeyRef
	CountsBy  string   `json:"countsBy"`
	Paths     []string `json:"paths,omitempty"`
	DryRun    bool     `json:"dryRun"`
	Blockable bool     `json:"blockable"`

	Verdict verdict `json:"verdict"`
	WaitTo  int64   `json:"waitTo"`
	Empty   bool    `json:"empty"`
	// FromRecord says that the limits are those of the key's last counted request.
	FromRecord bool     `json:"fromRecord"`
	Uses       []useRow `json:"uses,omitempty"`
	Error      string   `json:"error,omitempty"`
}

type useRow struct {
	ID        uint32 `json:"id"`
	Limit     string `json:"limit"`
	Figures   string `json:"figures"`
	Grantable bool   `json:"grantable"`
}

func (q *query) standingOf(r record) standingRow {
	standing, err := r.limiter.Standing(r.Target)
	row := standingRow{
		KeyRef: r.ref(), CountsBy: r.CountsBy, Paths: r.pathsInWords(), DryRun: r.DryRun,
		Blockable: r.neverBlocks(q) == "", Empty: standing.Empty, FromRecord: !standing.PlanKnown,
	}
	if err != nil {
		row.Verdict, row.Error = verdictFailed, unreadWords(err)
		return row
	}
	for _, use := range standing.Uses {
		row.Uses = append(row.Uses, useRowOf(&use, standing.Prepaid))
	}
	var wait time.Duration
	if row.Verdict, wait = judge(&standing); wait > 0 {
		row.WaitTo = time.Now().Add(wait).UnixMilli()
	}
	if r.exempts(q.address()) {
		row.Verdict, row.WaitTo = verdictExempt, 0
	}
	return row
}

func (e *entry) exempts(address netip.Addr) bool {
	return slices.ContainsFunc(e.Exempt, func(exempt netip.Prefix) bool { return exempt.Contains(address) })
}

func unreadWords(err error) string {
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return "This store cannot be read without counting."
	case errors.Is(err, storage.ErrForeignValue):
		return "The store holds something else under this key."
	}
	return fmt.Sprintf("The store did not answer: %s.", errorText(err))
}

// judge also returns the wait, or 0 if there is none or nobody knows it.
func judge(s *watch.Standing) (v verdict, wait time.Duration) {
	var refused, unknown bool
	for _, use := range s.Uses {
		unknown = unknown || !use.LimitKnown
		if use.LimitKnown && !use.Fits {
			refused = true
			if traffic.WaitIsKnown(&use.Limit) {
				wait = max(wait, use.Wait)
			}
		}
	}
	switch {
	case s.BlockedFor > 0:
		return verdictBlocked, max(s.BlockedFor, s.LockedFor)
	case s.LockedFor > 0:
		return verdictLockedOut, s.LockedFor
	case refused:
		return verdictRefused, wait
	case s.PlanKnown && len(s.Uses) == 0:
		return verdictUnlimited, 0
	case s.Empty:
		return verdictUnused, 0
	case unknown:
		return verdictPlanUnknown, 0
	}
	return verdictAllowed, 0
}

func useRowOf(use *watch.Use, prepaid int64) useRow {
	row := useRow{ID: use.Counted.ID, Limit: "A limit that the app chose", Figures: grouped(use.Used) + " used", Grantable: grantable(use)}
	if use.LimitKnown {
		row.Limit = limitWords(use.Limit)
	}
	if prepaid = min(prepaid, use.Used); prepaid > 0 {
		row.Figures += " (up to " + grouped(prepaid) + " of them prepaid)"
	}
	if use.Granted > 0 {
		row.Figures += ", " + grouped(use.Granted) + " granted"
	}
	switch over := use.Used - int64(use.Limit.Max) - use.Granted; {
	case use.Limit.Soft && over > 0:
		row.Figures += ", " + grouped(over) + " over"
	case use.LimitKnown:
		row.Figures += ", " + grouped(use.Left) + " left"
	case use.Counted.Algorithm.Lingers():
		row.Figures += " at their last request"
	}
	return row
}

// grantable is true of a period, and of a window that has opened.
func grantable(use *watch.Use) bool {
	isWindow := use.LimitKnown && use.Limit.Burst == 0 && !use.Limit.InFlight
	return use.Limit.Period != 0 || isWindow && use.Used+use.Granted > 0
}
