package board

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/watch"
)

// Match is the app's word on what a looked-up text is to one limiter.
type Match struct {
	// Limiter is the limiter's name, as the page shows it.
	Limiter string
	// Key is the customer's key. With the zero Key, the text is read as usual.
	Key core.Key
	// Limits are the customer's plan: what LimitFunc or LimitsFunc returns for them.
	Limits []core.Limit
}

// target is one key of one limiter.
type target struct {
	key    core.Key
	limits []core.Limit
}

// targets returns the keys that text stands for: the app's, or else the usual ones.
func (e *entry) targets(text string, matches []Match) (targets []target) {
	usual := func(limits []core.Limit) {
		for _, key := range e.limiter.Keys(text) {
			targets = append(targets, target{key, limits})
		}
	}
	matched := false
	for _, m := range matches {
		if !e.isCalled(m.Limiter) {
			continue
		}
		matched = true
		if m.Key == (core.Key{}) {
			usual(m.Limits)
		} else {
			targets = append(targets, target{m.Key, m.Limits})
		}
	}
	if !matched {
		usual(nil)
	}
	return targets
}

func (e *entry) isCalled(name string) bool { return strings.EqualFold(strings.TrimSpace(name), e.Name) }

// obstacle says why a limiter cannot be asked about keys, or is "".
func (e *entry) obstacle() string {
	switch {
	case e.Off:
		return "it is off"
	case e.limiter == nil:
		return "its events come through another Observer"
	case e.Store.ID == nil:
		return "it has no name, and has had no request here"
	}
	return ""
}

// verdict is what would happen to a key's next request.
type verdict string

const (
	verdictUnused      verdict = "unused"
	verdictUnlimited   verdict = "unlimited"
	verdictAllowed     verdict = "allowed"
	verdictPlanUnknown verdict = "planUnknown"
	verdictRefused     verdict = "refused"
	verdictBlocked     verdict = "blocked"
	verdictFailed      verdict = "failed"
)

type lookup struct {
	Now       int64         `json:"now"`
	Standings []standingRow `json:"standings,omitempty"`
	Skipped   []skippedRow  `json:"skipped,omitempty"`
}

type standingRow struct {
	ID       string   `json:"id"`
	Limiter  string   `json:"limiter"`
	CountsBy string   `json:"countsBy"`
	DryRun   bool     `json:"dryRun"`
	Private  bool     `json:"private"` // other instances have counts of their own
	Key      string   `json:"key"`
	Verdict  verdict  `json:"verdict"`
	WaitTo   int64    `json:"waitTo"`
	Uses     []string `json:"uses,omitempty"`
	Error    string   `json:"error,omitempty"`
}

type skippedRow struct {
	Limiter string `json:"limiter"`
	Why     string `json:"why"`
}

// lookUp asks all the limiters at once, so that a slow store is waited for once.
func (b *Board) lookUp(ctx context.Context, text string, matches []Match) *lookup {
	out := &lookup{Now: time.Now().UnixMilli()}
	entries, _ := b.entries()
	found := make([][]standingRow, len(entries))
	var asking sync.WaitGroup
	for i, e := range entries {
		if why := e.obstacle(); why != "" {
			out.Skipped = append(out.Skipped, skippedRow{e.Name, why})
			continue
		}
		targets := e.targets(text, matches)
		if len(targets) == 0 {
			out.Skipped = append(out.Skipped, skippedRow{e.Name, "it counts by " + e.CountsBy})
			continue
		}
		asking.Go(func() { found[i] = e.standings(ctx, targets) })
	}
	asking.Wait()
	for _, rows := range found {
		out.Standings = append(out.Standings, rows...)
	}
	out.Skipped = append(out.Skipped, strayMatches(entries, matches)...)
	return out
}

func strayMatches(entries []entry, matches []Match) (rows []skippedRow) {
	for _, m := range matches {
		if !slices.ContainsFunc(entries, func(e entry) bool { return e.isCalled(m.Limiter) }) {
			rows = append(rows, skippedRow{m.Limiter, "the app's Lookup names it, but there is no such limiter"})
		}
	}
	return rows
}

// standings returns the rows of the keys that are in use, or else of the first.
func (e *entry) standings(ctx context.Context, targets []target) (rows []standingRow) {
	var unused []standingRow
	for _, t := range targets {
		row := e.standing(ctx, t)
		switch row.Verdict {
		case verdictFailed:
			return append(rows, row)
		case verdictUnused:
			unused = append(unused, row)
		default:
			rows = append(rows, row)
		}
	}
	if len(rows) == 0 {
		return unused[:1]
	}
	return rows
}

func (e *entry) standing(ctx context.Context, t target) standingRow {
	row := standingRow{ID: e.publicID(), Limiter: e.Name, CountsBy: e.CountsBy, DryRun: e.DryRun, Private: !e.Store.Remote, Key: e.hashOf(t)}
	standing, err := e.limiter.Standing(ctx, t.key, t.limits)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		row.Verdict, row.Error = verdictFailed, "This store cannot be read without counting."
	case err != nil:
		row.Verdict, row.Error = verdictFailed, fmt.Sprint("The store did not answer: ", err)
	default:
		row.judge(standing)
	}
	return row
}

func (t *tap) publicID() string { return strconv.FormatUint(t.id, 16) }

func (e *entry) hashOf(t target) string {
	hash, _ := e.limiter.HashOf(t.key, t.limits) // the zero one after an error
	return hash.String()
}

func (row *standingRow) judge(standing watch.Standing) {
	wait := standing.BlockedFor
	var used, refused bool
	for _, use := range standing.Limits {
		res := use.Result
		used = used || res.Used > 0
		if res.Blocked || !res.Allowed && !standing.PlanUnknown {
			refused = true
			if waitIsKnown(res.Blocked, use.Limit.InFlight, res.Limit) {
				wait = max(wait, res.Reset)
			}
		}
		if words := useWords(use, standing.PlanUnknown); words != "" {
			row.Uses = append(row.Uses, words)
		}
	}
	if wait > 0 {
		row.WaitTo = time.Now().Add(wait).UnixMilli()
	}
	switch {
	case standing.BlockedFor > 0:
		row.Verdict = verdictBlocked
	case len(standing.Limits) == 0 && !standing.PlanUnknown:
		row.Verdict = verdictUnlimited
	case refused:
		row.Verdict = verdictRefused
	case !used:
		row.Verdict = verdictUnused
	case standing.PlanUnknown:
		row.Verdict = verdictPlanUnknown
	default:
		row.Verdict = verdictAllowed
	}
}

// useWords returns "" if there is nothing true to say.
func useWords(use watch.Use, planUnknown bool) string {
	res := use.Result
	switch {
	case !planUnknown && res.Blocked:
		return limitWords(use.Limit)
	case !planUnknown:
		return fmt.Sprintf("%s left (%s)", grouped(res.Remaining), limitWords(use.Limit))
	case res.Used == 0:
		return ""
	case use.Limit.Burst > 0:
		return grouped(res.Used) + " used of a token bucket"
	}
	return fmt.Sprintf("%s used of a limit %s", grouped(res.Used), spanWords(use.Limit))
}
