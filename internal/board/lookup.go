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

// hash returns the digits in the text, or "" if it cannot be a hash.
func (q *query) hash() string {
	if found := pastedHash.FindStringSubmatch(q.text); found != nil {
		return strings.ToLower(found[1])
	}
	return ""
}

func (q *query) lastWord() string { return q.text[strings.LastIndexByte(q.text, ' ')+1:] }

// address returns the last word, if that is one, as in "acme 203.0.113.5".
func (q *query) address() netip.Addr { return keys.TypedAddress(q.lastWord()) }

func (q *query) isRange() bool {
	first, last, _ := strings.Cut(q.text, "-")
	_, err := netip.ParsePrefix(q.lastWord())
	wildcard := keys.TypedAddress(strings.ReplaceAll(q.text, "*", "0")).IsValid() && strings.Contains(q.text, "*")
	return err == nil || wildcard || keys.TypedAddress(strings.TrimSpace(first)).IsValid() && strings.TrimSpace(last) != ""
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
	Limiter string `json:"limiter"`
	Why     string `json:"why"`
}

func (b *Board) lookUp(q *query) *lookup {
	v := b.view()
	out := &lookup{Now: v.Now, AtLeast: v.AtLeast || v.Unread != "", Range: q.isRange()}
	entries := slices.DeleteFunc(b.entries(), func(e entry) bool { return e.Off })
	if hash, ok := keyhash.Parse(q.hash()); ok {
		out.Standings = standingsOfHash(entries, hash, b.ownerOf(q.hash(), v))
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
	var asked [][]record
	for _, e := range entries {
		if why := e.obstacle(); why != "" {
			skipped = append(skipped, skippedRow{e.Name, why})
		} else if lists := e.records(q); lists == nil {
			skipped = append(skipped, skippedRow{e.Name, "it counts by " + e.CountsBy})
		} else {
			asked = append(asked, lists...)
		}
	}
	return slices.Concat(atOnce(asked, q.standingsOf)...), skipped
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

// standingsOf returns the rows of a key's spellings that are in use, or else of the first.
func (q *query) standingsOf(spellings []record) []standingRow {
	rows := atOnce(spellings, q.standingOf)
	first := rows[0]
	if rows = slices.DeleteFunc(rows, func(row standingRow) bool { return row.Empty }); len(rows) > 0 {
		return rows
	}
	return []standingRow{first}
}

// standingsOfHash returns the row of a hash's record, or none. owner is "" if its limiter
// is not known. Any limiter on the same store then finds the record.
func standingsOfHash(entries []entry, hash keyhash.Hash, owner string) []standingRow {
	var asked []record
	for _, e := range entries {
		ownTable := e.Store.Backend == "table" || e.Store.Backend == "prefork"
		if e.obstacle() == "" && (owner == "" || e.Name == owner) {
			asked = append(asked, e.byHash(hash, owner == "" && !ownTable))
		}
	}
	for _, row := range atOnce(asked, new(query).standingOf) {
		// A store that lacks a known owner's record has said all there is to say. A memory has not.
		if !row.Empty && row.Verdict != verdictFailed || owner != "" && row.Home == "" {
			return []standingRow{row}
		}
	}
	return nil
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
			rows = append(rows, skippedRow{l.Name, "it runs only on other instances"})
		}
	}
	for _, m := range q.matches {
		if !slices.ContainsFunc(v.Limiters, func(l fleet.Limiter) bool { return m.names(l.Name) }) {
			rows = append(rows, skippedRow{m.Limiter, "the app's Lookup names it, but there is no such limiter"})
		}
	}
	if v.Unlisted > 0 {
		rows = append(rows, skippedRow{grouped(int64(v.Unlisted)) + " more", "they do not fit in the dashboard"})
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
