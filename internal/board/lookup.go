package board

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/watch"
)

// Match is the front ends' Match, which documents it.
type Match struct {
	Limiter string
	Key     core.Key
	Limits  []core.Limit
}

// query is what an operator typed, and what the app makes of it. It may be a secret.
type query struct {
	text    string
	matches []Match
}

// pastedHash is a hash alone, as a log line has it, or in a stored key.
var pastedHash = regexp.MustCompile(`(?i)^(?:\S*rl1_rec_|"?key"?[=:] ?)?"?([0-9a-f]{28}|[0-9a-f]{16})"?,?$`)

// hash returns "" if the text cannot be one.
func (q *query) hash() string {
	if found := pastedHash.FindStringSubmatch(q.text); found != nil {
		return strings.ToLower(found[1])
	}
	return ""
}

// address returns the last word, if that is one, as in "acme 203.0.113.5".
func (q *query) address() netip.Addr {
	return keys.TypedAddress(q.text[strings.LastIndexByte(q.text, ' ')+1:])
}

func (q *query) isRange() bool {
	first, last, _ := strings.Cut(q.text, "-")
	_, err := netip.ParsePrefix(q.text[strings.LastIndexByte(q.text, ' ')+1:])
	wildcard := keys.TypedAddress(strings.ReplaceAll(q.text, "*", "0")).IsValid() && strings.Contains(q.text, "*")
	return err == nil || wildcard || keys.TypedAddress(strings.TrimSpace(first)).IsValid() && strings.TrimSpace(last) != ""
}

// targets returns a list for each key that the text stands for: the app's, or else one.
// A list has the ways in which its key may be spelt, the likeliest first.
func (e *entry) targets(q *query) (lists [][]watch.Target) {
	matches := slices.DeleteFunc(slices.Clone(q.matches), func(m Match) bool { return !e.isCalled(m.Limiter) })
	if len(matches) == 0 && q.text != "" {
		matches = []Match{{}}
	}
	for _, m := range matches {
		spellings := []core.Key{m.Key}
		if m.Key == (core.Key{}) {
			spellings = e.limiter.Keys(q.text)
		}
		var list []watch.Target
		for _, key := range spellings {
			list = append(list, watch.Target{Key: key, Plan: m.Limits})
		}
		if list != nil {
			lists = append(lists, list)
		}
	}
	return lists
}

func (e *entry) isCalled(name string) bool { return strings.EqualFold(strings.TrimSpace(name), e.Name) }

func targetOf(digits string) (t watch.Target, ok bool) {
	hash, ok := keyhash.Parse(digits)
	return watch.Target{Hash: core.KeyHash(hash)}, ok
}

type lookup struct {
	Now       int64         `json:"now"`
	Standings []standingRow `json:"standings,omitempty"`
	Skipped   []skippedRow  `json:"skipped,omitempty"`
	// Refusals are those of the last five minutes, of these keys or at this address.
	Refusals []fleet.Refusal `json:"refusals,omitempty"`
	// AtLeast says that the lists in which they were looked for lack some.
	AtLeast bool `json:"atLeast"`
	// Range says that the text is a range of addresses, and LostHash that it may be a hash whose record was not found.
	Range    bool `json:"range"`
	LostHash bool `json:"lostHash"`
}

// skippedRow is a limiter that was not checked.
type skippedRow struct {
	Limiter string   `json:"limiter"`
	Why     string   `json:"why"`
	Paths   []string `json:"paths,omitempty"`
}

func (b *Board) lookUp(q *query) *lookup {
	v := b.view()
	out := &lookup{Now: v.Now, AtLeast: v.AtLeast, Range: q.isRange()}
	entries, _ := b.entries()
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.Off })
	if hash := q.hash(); hash != "" {
		out.Standings = standingsOfHash(entries, hash, b.ownerOf(hash, v))
		out.LostHash = len(out.Standings) == 0
	}
	if len(out.Standings) == 0 {
		out.Standings, out.Skipped = standingsOfText(entries, q)
		out.Skipped = append(out.Skipped, elsewhere(v, entries, q)...)
	}
	out.Refusals = v.refusalsOf(q, out.Standings)
	return out
}

// standingsOfText also returns the limiters that cannot read the text.
func standingsOfText(entries []entry, q *query) (rows []standingRow, skipped []skippedRow) {
	var asked []entry
	for _, e := range entries {
		why := e.obstacle()
		if why == "" && len(e.targets(q)) == 0 {
			why = "it counts by " + e.CountsBy
		}
		if why == "" {
			asked = append(asked, e)
		} else {
			skipped = append(skipped, skippedRow{e.Name, why, e.pathsInWords()})
		}
	}
	return slices.Concat(atOnce(asked, func(e entry) []standingRow { return e.standings(q) })...), skipped
}

// atOnce waits for a slow store once, and lets the calls travel together.
func atOnce[In, Out any](all []In, do func(In) Out) []Out {
	results := make([]Out, len(all))
	var running sync.WaitGroup
	for i, one := range all {
		running.Go(func() { results[i] = do(one) })
	}
	running.Wait()
	return results
}

// standings returns, for each key, the rows of the spellings that are in use, or else of the first.
func (e *entry) standings(q *query) []standingRow {
	return slices.Concat(atOnce(e.targets(q), func(spellings []watch.Target) []standingRow {
		rows := atOnce(spellings, func(t watch.Target) standingRow { return e.standing(t, q) })
		first := rows[0]
		if rows = slices.DeleteFunc(rows, func(row standingRow) bool { return row.Empty }); len(rows) > 0 {
			return rows
		}
		return []standingRow{first}
	})...)
}

// standingsOfHash returns the row of a hash's record, or none. owner is "" if its limiter
// is not known. Any limiter on the same store then finds the record.
func standingsOfHash(entries []entry, hash, owner string) []standingRow {
	target, _ := targetOf(hash)
	entries = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.obstacle() != "" || owner != "" && e.Name != owner })
	rows := atOnce(entries, func(e entry) standingRow {
		if owner == "" && !e.hasOwnTable() {
			e = e.asFinder()
		}
		return e.standing(target, new(query))
	})
	for _, row := range rows {
		// A store that lacks a known owner's record has said all there is to say. A memory has not.
		if !row.Empty && row.Verdict != verdictFailed || owner != "" && row.Home == "" {
			return []standingRow{row}
		}
	}
	return nil
}

func (e *entry) hasOwnTable() bool { return e.Store.Backend == "table" || e.Store.Backend == "prefork" }

// asFinder returns e as a way to reach a record that may be another limiter's.
func (e *entry) asFinder() entry {
	return entry{tap: e.tap, Description: watch.Description{Name: "an unknown limiter", Store: e.Store}, finder: true}
}

// ownerOf returns the name of a hash's limiter, or "".
func (b *Board) ownerOf(hash string, v *view) string {
	if i := slices.IndexFunc(v.Refusals, func(r fleet.Refusal) bool { return r.Key == hash }); i >= 0 {
		return v.Refusals[i].Limiter
	}
	if i := slices.IndexFunc(v.Keys, func(k fleet.Key) bool { return k.Key == hash }); i >= 0 {
		return v.Keys[i].Limiter
	}
	list, _ := b.blocks.Read() // what is held here may still help
	if i := slices.IndexFunc(list.Blocks, func(block fleet.Block) bool { return block.Key == hash }); i >= 0 {
		return list.Blocks[i].Limiter
	}
	return ""
}

// elsewhere returns the limiters that this process does not list.
func elsewhere(v *view, entries []entry, q *query) (rows []skippedRow) {
	for _, l := range v.Limiters {
		if !l.Off && l.Instances > 0 && !slices.ContainsFunc(entries, func(e entry) bool { return e.id == l.ID || e.Name == l.Name }) {
			rows = append(rows, skippedRow{l.Name, "it runs only on other instances", l.Paths})
		}
	}
	for _, m := range q.matches {
		if !slices.ContainsFunc(v.Limiters, func(l fleet.Limiter) bool { return strings.EqualFold(strings.TrimSpace(m.Limiter), l.Name) }) {
			rows = append(rows, skippedRow{Limiter: m.Limiter, Why: "the app's Lookup names it, but there is no such limiter"})
		}
	}
	if v.Unlisted > 0 {
		rows = append(rows, skippedRow{Limiter: grouped(int64(v.Unlisted)) + " more", Why: "they do not fit in the dashboard"})
	}
	return rows
}

func (v *view) refusalsOf(q *query, rows []standingRow) (found []fleet.Refusal) {
	hashes := map[string]bool{q.hash(): true}
	for _, row := range rows {
		hashes[row.Key] = true
	}
	address := keys.TypedAddress(q.text).String()
	for _, r := range v.Refusals {
		if r.Recent > 0 && (hashes[r.Key] || r.Address == address) {
			found = append(found, r)
		}
	}
	return found
}
