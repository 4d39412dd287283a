package board

import (
	"slices"
	"time"

	"github.com/limiter/limiter/internal/board/fleet"
)

// sameEnd is how far a record's end may be from its note's, given clocks and delays.
const sameEnd = 30 * time.Second

// blocked is who is blocked now.
type blocked struct {
	Now    int64      `json:"now"`
	Blocks []blockRow `json:"blocks,omitempty"`
	// Cut says that some did not fit, and Unread why the shared list is missing.
	Cut    bool   `json:"cut"`
	Unread string `json:"unread,omitempty"`
}

type blockRow struct {
	fleet.Block
	// Unchecked says why the record has not confirmed the note.
	Unchecked string `json:"unchecked,omitempty"`
	// Changed says that someone who left no note has given the block another end.
	Changed bool `json:"changed"`
	DryRun  bool `json:"dryRun"`

	ended bool
}

// blocked checks each note against its record, since a block can end in ways that
// leave no note: a reset, a restart, or a program that has no dashboard.
func (b *Board) blocked() *blocked {
	list, err := b.blocks.Read()
	entries := b.entries()
	rows := atOnce(list.Blocks, func(note fleet.Block) blockRow { return check(note, entries) })
	now := time.Now().UnixMilli()
	out := &blocked{Now: now, Cut: list.CutUntil > now, Unread: errorText(err)}
	for _, row := range rows {
		switch {
		case row.ended && !row.Owed:
			b.blocks.Strike(row.Block)
		case !row.ended && !b.isGone(row.Home):
			out.Blocks = append(out.Blocks, row)
		}
	}
	return out
}

func check(note fleet.Block, entries []entry) blockRow {
	r, err := reach(note.KeyRef, entries)
	row := blockRow{Block: note, DryRun: r.DryRun}
	if err != nil {
		row.Unchecked = "It was not checked, because " + err.Error() + "."
		return row
	}
	standing, err := r.limiter.Standing(r.Target)
	if err != nil {
		row.Unchecked = unreadWords(err)
		return row
	}
	until := time.Now().Add(standing.BlockedFor)
	row.ended = standing.BlockedFor == 0
	if !row.ended && until.Sub(time.UnixMilli(note.Until)).Abs() > sameEnd {
		row.Until, row.Changed = until.UnixMilli(), true
	}
	return row
}

// isGone reports whether a home, and so its blocks, went with a process that no longer reports.
func (b *Board) isGone(home string) bool {
	if home == "" || home == b.name || home == b.family {
		return false
	}
	others, err := b.exchange.Others()
	return err == nil && !slices.ContainsFunc(others, func(r *fleet.Report) bool { return slices.Contains(r.Homes, home) })
}
