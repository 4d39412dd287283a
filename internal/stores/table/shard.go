package table

import (
	"math"
	"math/bits"
	"slices"

	"github.com/limiter/limiter/storage"
)

const (
	minCells   = 8
	candidates = 8   // for eviction, not counting protected keys
	mostSeen   = 128 // counting them
)

// shard is a hash table with linear probing, at most five sixths full. A key's
// cells have one home, and keep their order whatever is added or removed.
type shard struct {
	shardHead
	cells []cell
}

// shardHead is the part of a shard that can lie in shared memory.
type shardHead struct {
	used, keys       int32
	hand             int
	earliest, latest int64 // bounds on when the keys end
}

func (sh *shard) home(hash uint64) int {
	i, _ := bits.Mul64(hash&^flagBits, uint64(len(sh.cells)))
	return int(i)
}

func (sh *shard) after(i int) int {
	if i+1 == len(sh.cells) {
		return 0
	}
	return i + 1
}

// find returns the index of a key's next cell from i on, or else of an empty one.
func (sh *shard) find(hash uint64, i int) int {
	for sh.cells[i].tag != 0 && !sh.cells[i].has(hash) {
		i = sh.after(i)
	}
	return i
}

// place is where a key lies. It has no cells if the key is not there.
type place struct {
	first, cells int
	last         *cell
}

// load finds a key, and adds its cells to r unless that is nil.
func (sh *shard) load(hash uint64, r *storage.Record) (p place) {
	if len(sh.cells) == 0 {
		return p
	}
	p.first = sh.find(hash, sh.home(hash))
	for i := p.first; sh.cells[i].tag != 0; i = sh.find(hash, sh.after(i)) {
		p.last = &sh.cells[i]
		p.cells++
		if r != nil {
			p.last.addTo(r)
		}
		if p.last.tag&last != 0 {
			break
		}
	}
	return p
}

// loneCell returns a key's cell if op can be applied to that without a Record, as it can for most requests.
func (sh *shard) loneCell(hash uint64, op *storage.Op, res *storage.Result) *cell {
	if op.Kind != storage.Take || len(op.Limits) != 1 || len(res.Usages) != 1 || op.Repeats != 0 || op.Thresholds != nil || len(sh.cells) == 0 {
		return nil
	}
	c, limit := &sh.cells[sh.find(hash, sh.home(hash))], &op.Limits[0]
	if c.tag&(algorithmBits|last) != uint64(limit.Algorithm)|last || c.id != limit.ID || limit.Algorithm == storage.InFlight || c.ends() <= op.At {
		return nil
	}
	if limit.Algorithm == storage.Calendar && c.other != float64(limit.Anchor) {
		return nil
	}
	return c
}

// takeAlone applies op to a lone cell, and reports whether that was all there was to do.
func (sh *shard) takeAlone(c *cell, op *storage.Op, res *storage.Result) bool {
	var count storage.Count
	c.read(&count)
	changed := count.TakeAlone(op, res)
	switch {
	case !res.Allowed && (changed || len(op.Lockout) > 0):
		return false
	case !res.Allowed && c.tag&refused == 0:
		c.tag |= refused
	case changed && count.Time == c.time && count.Algorithm != storage.Bucket:
		c.used = count.Used
	case changed:
		flags := c.tag & (last | refused)
		c.setCount(c.tag, &count)
		c.tag |= flags
		sh.latest = max(sh.latest, c.ends())
	}
	return true
}

// save writes r over the n cells from first on, which are the key's or empty.
func (sh *shard) save(hash uint64, r *storage.Record, first, n int, flags uint64) {
	var longest, c *cell
	var ends int64
	k, extrasNext := 0, false // the count to save next, and whether only its extras are left
	for i := first; n > 0; n, i = n-1, sh.after(i) {
		i = sh.find(hash, i)
		c = &sh.cells[i]
		switch {
		case k == len(r.Counts):
			c.setPenalty(hash, &r.Penalty)
			flags |= held
		case extrasNext:
			c.setExtras(hash, &r.Counts[k])
			k, extrasNext = k+1, false
		default:
			c.setCount(hash, &r.Counts[k])
			if holdsSomething(&r.Counts[k]) {
				flags |= held
			}
			extrasNext = hasExtras(&r.Counts[k])
			if !extrasNext {
				k++
			}
		}
		if cellEnds := c.ends(); cellEnds > ends { // so never a count's extras, which do not say what it is worth
			longest, ends = c, cellEnds
		}
	}
	if longest != c {
		*longest, *c = *c, *longest
	}
	c.tag |= last | flags
	sh.earliest, sh.latest = min(sh.earliest, ends), max(sh.latest, ends)
}

// add saves a key that is not there, in a shard that has room.
func (sh *shard) add(hash uint64, r *storage.Record, flags uint64) {
	n := cellsOf(r)
	sh.save(hash, r, sh.home(hash), n, flags)
	sh.used += int32(n)
	sh.keys++
}

// remove takes a key out, and returns where its first cell was.
func (sh *shard) remove(hash uint64) (first int) {
	first = sh.find(hash, sh.home(hash))
	for i := first; sh.cells[i].tag != 0; i = sh.find(hash, i) {
		sh.closeGap(i)
	}
	sh.keys--
	return first
}

// closeGap overwrites a cell with those that had probed past it.
func (sh *shard) closeGap(gap int) {
	for i := sh.after(gap); sh.cells[i].tag != 0; i = sh.after(i) {
		// As unsigned numbers these order like distances backwards round the table.
		if uint(i-sh.home(sh.cells[i].tag)) >= uint(i-gap) {
			sh.cells[gap], gap = sh.cells[i], i
		}
	}
	sh.cells[gap] = cell{}
	sh.used--
}

func (sh *shard) hasRoom(cells int) bool { return (int(sh.used)+cells)*6 <= len(sh.cells)*5 }

// moveTo puts the shard's cells in empty.
func (sh *shard) moveTo(empty []cell) {
	old := sh.cells
	sh.cells, sh.hand = empty, 0
	gap := max(slices.Index(old, cell{}), 0) // no key's cells lie on both sides of it
	for _, part := range [][]cell{old[gap:], old[:gap]} {
		for k := range part {
			if part[k].tag == 0 {
				continue
			}
			i := sh.home(part[k].tag)
			for empty[i].tag != 0 {
				i = sh.after(i)
			}
			empty[i] = part[k]
		}
	}
}

// evict removes the least valuable of the next few keys under a clock hand.
// Candidates near the new key instead would let dense runs of cells build up.
func (sh *shard) evict(now int64) {
	var worst *cell
	for seen, unprotected := 0, 0; seen < min(int(sh.keys), mostSeen) && unprotected < candidates; sh.hand = sh.after(sh.hand) {
		c := &sh.cells[sh.hand]
		if c.tag&last == 0 {
			continue
		}
		if c.ends() <= now {
			worst = c
			break
		}
		if worst == nil || c.worthLess(worst) {
			worst = c
		}
		seen++
		if !c.protected() {
			unprotected++
		}
	}
	sh.remove(worst.tag)
}

// sweep removes the keys that have ended, and returns how many cells it had to scan.
func (sh *shard) sweep(now int64) (scanned int) {
	if sh.latest <= now {
		*sh = shard{}
		return 0
	}
	if sh.earliest > now {
		return 0
	}
	sh.earliest = math.MaxInt64
	for i := 0; i < len(sh.cells); i++ {
		switch c := &sh.cells[i]; {
		case c.tag&last == 0:
		case c.ends() > now:
			sh.earliest = min(sh.earliest, c.ends())
		default: // other keys move back into its cells, and are looked at next
			if first := sh.remove(c.tag); first <= i {
				i = first - 1
			} else {
				i = -1
			}
		}
	}
	return len(sh.cells)
}
