package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	mostBlocks = 500
	blocksName = "blocks"
	// lostFor is how long the blocks of a damaged list are taken to last: the longest that the page offers.
	lostFor = 30 * 24 * time.Hour
)

// KeyRef is how the page and other processes name one key of one limiter.
type KeyRef struct {
	LimiterID string `json:"id"`
	Limiter   string `json:"limiter"`
	Key       string `json:"key"` // its hash
	// Home is the memory that has the record, or "" for a store.
	Home string `json:"home,omitempty"`
	// Stray says that the key's limiter is not known. LimiterID is then of one on the same store.
	Stray bool `json:"stray,omitempty"`
}

// Block is a note of a block. Only the key's record says whether it still holds.
type Block struct {
	KeyRef
	Since int64 `json:"since"`
	Until int64 `json:"until"`
	// By is "" for a block that the app's code made.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Owed says that the store had not confirmed it.
	Owed bool `json:"owed,omitempty"`
}

// List is the notes of blocks.
type List struct {
	Blocks []Block `json:"blocks,omitempty"` // newest first
	// CutUntil is when the last of those ends that are missing.
	CutUntil int64 `json:"cutUntil"`
}

// Blocks keeps the list. A note is held here until it is on the shelf, or for good if
// there is none. It is safe for concurrent use.
type Blocks struct {
	Shelf Shelf

	mu   sync.Mutex
	held List // in the order of noting
}

// Note adds a block, in place of any earlier one of its key.
func (b *Blocks) Note(block Block) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held.Blocks = append(b.held.Blocks, block)
	if len(b.held.Blocks) > 2*mostBlocks { // so that the sorting is seldom
		b.held = List{}.with(b.held)
	}
}

// Strike takes a block off the list, unless its key has been blocked again since.
func (b *Blocks) Strike(block Block) {
	block.Until = 0
	b.Note(block)
}

func (b *Blocks) copyHeld() List {
	b.mu.Lock()
	defer b.mu.Unlock()
	return List{slices.Clone(b.held.Blocks), b.held.CutUntil}
}

// Save puts the notes that are held here on the shelf. To do so twice does no harm.
func (b *Blocks) Save() error {
	held := b.copyHeld()
	if b.Shelf == nil || len(held.Blocks) == 0 {
		return nil
	}
	err := b.Shelf.Update(blocksName, func(document []byte) ([]byte, time.Duration) {
		list, err := decode[List](document)
		if err != nil {
			list.CutUntil = time.Now().Add(lostFor).UnixMilli()
		}
		return list.with(held).encodeToFit()
	})
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held.Blocks = slices.DeleteFunc(b.held.Blocks, func(note Block) bool { return slices.Contains(held.Blocks, note) })
	return nil
}

// Read returns the list. With an error, it has only the notes that are held here.
func (b *Blocks) Read() (list List, err error) {
	held := b.copyHeld() // first, or a Save could move a note past us
	if b.Shelf != nil {
		list, err = readOne[List](b.Shelf, blocksName)
	}
	return list.with(held), err
}

// with returns each record's latest note in l and later, unless its block has ended.
func (l List) with(later List) List {
	type record struct{ key, home string }
	latest := map[record]Block{}
	for _, note := range slices.Concat(l.Blocks, later.Blocks) {
		if r := (record{note.Key, note.Home}); note.Since >= latest[r].Since {
			latest[r] = note
		}
	}
	now := time.Now().UnixMilli()
	running := slices.DeleteFunc(slices.Collect(maps.Values(latest)), func(note Block) bool { return note.Until <= now })
	return List{running, max(l.CutUntil, later.CutUntil)}.cutTo(mostBlocks)
}

// cutTo keeps operators' blocks before the app's, and then those that last longest.
func (l List) cutTo(n int) List {
	slices.SortFunc(l.Blocks, func(a, b Block) int {
		return cmp.Or(cmp.Compare(min(len(b.By), 1), min(len(a.By), 1)), cmp.Compare(b.Until, a.Until), cmp.Compare(a.Key, b.Key))
	})
	n = min(n, len(l.Blocks))
	for _, dropped := range l.Blocks[n:] {
		l.CutUntil = max(l.CutUntil, dropped.Until)
	}
	l.Blocks = l.Blocks[:n]
	slices.SortStableFunc(l.Blocks, func(a, b Block) int { return cmp.Compare(b.Since, a.Since) })
	return l
}

// encodeToFit also returns how long to keep the document.
func (l List) encodeToFit() ([]byte, time.Duration) {
	document := encode(l)
	for len(document) > largest {
		l = l.cutTo(len(l.Blocks) * 9 / 10)
		document = encode(l)
	}
	last := l.CutUntil
	for _, block := range l.Blocks {
		last = max(last, block.Until)
	}
	const longest = 20 * 365 * 24 * time.Hour // the memory driver's clock wraps in 2106
	return document, min(max(time.Until(time.UnixMilli(last)), 0), longest) + time.Minute
}
