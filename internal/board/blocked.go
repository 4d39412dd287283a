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
	entries, _ := b.entries()
	rows := atOnce(list.Blocks, func(note fleet.Block) blockRow { return b.check(note, entries) })
	now := time.Now().UnixMilli()
	out := &blocked{Now: now, Cut: list.CutUntil > now, Unread: errorText(err)}
	homeIsGone := b.goneHomes(rows)
	for _, row := range rows {
		switch {
		case row.ended && !row.Owed:
			b.blocks.Strike(row.Block)
		case !row.ended && !homeIsGone[row.Home]:
			out.Blocks = append(out.Blocks, row)
		}
	}
	return out
}

func (b *Board) check(note fleet.Block, entries []entry) blockRow {
	row := blockRow{Block: note}
	i := slices.IndexFunc(entries, func(e entry) bool { return e.id == note.LimiterID })
	if i < 0 { // an unnamed limiter's ID changes when its line of code moves
		i = slices.IndexFunc(entries, func(e entry) bool { return e.Name == note.Limiter })
	}
	if i < 0 {
		row.Unchecked = "This instance does not have that limiter."
		return row
	}
	e := &entries[i]
	row.LimiterID, row.DryRun = e.id, e.DryRun
	target, isHash := targetOf(note.Key)
	switch why := e.obstacle(); {
	case why != "":
		row.Unchecked = "The limiter cannot be asked: " + why + "."
		return row
	case note.Home != b.homeOf(e.Store) || !isHash:
		row.Unchecked = "Its record is out of this instance's reach."
		return row
	}
	standing, err := e.limiter.Standing(target)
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

// goneHomes returns the memories, and so the blocks, of processes that no longer report.
func (b *Board) goneHomes(rows []blockRow) map[string]bool {
	gone := map[string]bool{}
	for _, row := range rows {
		if row.Home != "" && row.Home != b.name && row.Home != b.family {
			gone[row.Home] = true
		}
	}
	if len(gone) == 0 {
		return nil
	}
	others, err := b.exchange.Others()
	if err != nil {
		return nil
	}
	for _, r := range others {
		for _, home := range r.Homes {
			delete(gone, home)
		}
	}
	return gone
}
