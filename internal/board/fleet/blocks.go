package fleet

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// MostBlocks is how many the list keeps.
	MostBlocks = 500
	blocksName = "blocks"
)

// Block is a note of a block. Only the key's record says whether it still holds.
type Block struct {
	Key string `json:"key"`
	// Home is the memory that has the record, or "" for a store.
	Home      string `json:"home,omitempty"`
	LimiterID string `json:"id"`
	Limiter   string `json:"limiter"`
	Since     int64  `json:"since"`
	Until     int64  `json:"until"`
	// By is "" for a block that the app's code made.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Owed says that the store had not confirmed it.
	Owed bool `json:"owed,omitempty"`
}

type blockID struct{ key, home string }

func (b *Block) id() blockID { return blockID{b.Key, b.Home} }

// List is the notes of blocks.
type List struct {
	Blocks []Block `json:"blocks,omitempty"` // newest first
	// CutUntil is when the last of those ends that did not fit.
	CutUntil int64 `json:"cutUntil"`
}

// Blocks keeps the list. A note is held here until it is on the shelf, or for good if
// there is none. It is safe for concurrent use.
type Blocks struct {
	Shelf Shelf

	mu       sync.Mutex
	held     map[blockID]Block
	cutUntil int64
}

// Note adds a block, in place of any earlier one of its key.
func (b *Blocks) Note(block Block) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held == nil {
		b.held = map[blockID]Block{}
	}
	if known, ok := b.held[block.id()]; !ok || known.Since <= block.Since {
		b.held[block.id()] = block
	}
	if len(b.held) > 2*MostBlocks { // so that the sorting is seldom
		list := List{CutUntil: b.cutUntil}.with(b.held)
		b.held, b.cutUntil = list.byID(), list.CutUntil
	}
}

// Strike takes a block off the list, unless its key has been blocked again since.
func (b *Blocks) Strike(block Block) {
	block.Until = 0
	b.Note(block)
}

func (b *Blocks) copyHeld() (held map[blockID]Block, cutUntil int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.held), b.cutUntil
}

// Save puts the notes that are held here on the shelf. To do so twice does no harm.
func (b *Blocks) Save() error {
	held, cutUntil := b.copyHeld()
	if b.Shelf == nil || len(held) == 0 {
		return nil
	}
	err := b.Shelf.Update(blocksName, func(old []byte) ([]byte, time.Duration) {
		return listIn(old, cutUntil).with(held).encodeToFit()
	})
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.held, func(id blockID, block Block) bool { return held[id] == block })
	return nil
}

// Read returns the list. With an error, it has only the notes that are held here.
func (b *Blocks) Read() (List, error) {
	held, cutUntil := b.copyHeld() // first, or a Save could move a note past us
	if b.Shelf == nil {
		return listIn(nil, cutUntil).with(held), nil
	}
	documents, err := b.Shelf.Read(blocksName)
	if err != nil {
		return listIn(nil, cutUntil).with(held), err
	}
	return listIn(documents[0], cutUntil).with(held), nil
}

func listIn(document []byte, cutUntil int64) (list List) {
	decode(document, &list)
	list.CutUntil = max(list.CutUntil, cutUntil)
	return list
}

func (l List) byID() map[blockID]Block {
	blocks := make(map[blockID]Block, len(l.Blocks))
	for _, block := range l.Blocks {
		blocks[block.id()] = block
	}
	return blocks
}

// with returns l with some notes, and without the blocks that have ended.
func (l List) with(notes map[blockID]Block) List {
	blocks, now := l.byID(), time.Now().UnixMilli()
	for id, note := range notes {
		if note.Since >= blocks[id].Since {
			blocks[id] = note
		}
	}
	maps.DeleteFunc(blocks, func(_ blockID, block Block) bool { return block.Until <= now })
	l.Blocks = slices.Collect(maps.Values(blocks))
	return l.cutTo(MostBlocks)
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
