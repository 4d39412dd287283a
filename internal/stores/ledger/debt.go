package ledger

import (
	"slices"
	"strings"
	"sync"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

const (
	// evictionCandidates is how many keys a full ledger compares, to drop the least.
	evictionCandidates = 8
	// mostChanges is room for a few windows of each count in a record.
	mostChanges = 3 * storage.MostCounts
)

// debt is what the store's record lacks, for one key. Its stripe's lock guards it.
type debt struct {
	hash    keyhash.Hash
	local   uint64
	changes []storage.Change // one for each limit and window
	penalty *storage.Penalty // replaced and never changed
	paying  *payment
	notice  *notice // nil unless the limiter has thresholds
}

// notice is what a payment needs to tell of a threshold.
type notice struct {
	thresholds []int64
	key        []byte
}

// op returns the operation that pays d.
func (d *debt) op(now int64) storage.Op {
	return storage.Op{Kind: storage.Adjust, Guessed: true, At: now, Changes: d.changes, Penalty: d.owedPenalty()}
}

func (d *debt) owedPenalty() storage.Penalty {
	if d.penalty == nil {
		return storage.Penalty{}
	}
	return *d.penalty
}

func (d *debt) owesSomething() bool { return len(d.changes) > 0 || d.penalty != nil }

// step returns the step that pays d.
func (d *debt) step(now int64) *Step {
	step := &Step{Hash: d.hash, Local: d.local}
	step.Op = d.op(now)
	if d.notice == nil {
		return step
	}
	step.Plain, step.Op.Thresholds = d.notice.key, d.notice.thresholds
	for _, change := range d.changes {
		if !slices.ContainsFunc(step.Op.Limits, func(l storage.Limit) bool { return l.ID == change.Limit.ID }) {
			step.Op.Limits = append(step.Op.Limits, *change.Limit)
		}
	}
	return step
}

// owe adds a change to d. step has the key's standing after it.
func (l *Ledger) owe(d *debt, change storage.Change, step *Step) {
	i := slices.IndexFunc(step.Result.Usages, func(u storage.Usage) bool { return u.Limit.ID == change.Limit.ID })
	usage := &step.Result.Usages[i]
	isBucket := change.Limit.Algorithm == storage.Bucket
	if change.Mark.Time == 0 || isBucket {
		change.Mark = storage.Mark{Time: usage.Mark.Time}
	}
	change.Limit = l.limits.copyOf(change.Limit)
	if sum := d.add(change); isBucket {
		sum.Amount = min(sum.Amount, usage.Used) // the rest has been refilled
	}
}

// add returns the change that now includes the given one.
func (d *debt) add(change storage.Change) *storage.Change {
	for i := range d.changes {
		sum := &d.changes[i]
		if sum.Limit.ID == change.Limit.ID && (sum.Mark == change.Mark || change.Limit.Algorithm == storage.Bucket) {
			sum.Amount = min(sum.Amount+change.Amount, storage.MaxCount)
			sum.Mark.Time = max(sum.Mark.Time, change.Mark.Time)
			return sum
		}
	}
	d.changes = append(d.changes[max(len(d.changes)+1-mostChanges, 0):], change)
	return &d.changes[len(d.changes)-1]
}

// notePenalty owes what op has done to the view's penalty. The rest came from the
// store, where it may since have been lifted.
func (d *debt) notePenalty(op *storage.Op, before, after storage.Penalty) {
	owed := d.owedPenalty()
	switch {
	case op.Kind == storage.Reset || op.Kind == storage.Unblock:
		owed = storage.Penalty{}
	case op.Kind == storage.Block:
		owed.Lengthen(op.Penalty)
	case after.LockedUntil != before.LockedUntil || owed.Lockouts > 0:
		after.BlockedUntil = owed.BlockedUntil
		owed = after
	}
	d.setPenalty(owed)
}

func (d *debt) setPenalty(p storage.Penalty) {
	d.penalty = nil
	if p != (storage.Penalty{}) {
		d.penalty = new(storage.Penalty)
		*d.penalty = p
	}
}

// file keeps d in the ledger for as long as something is owed.
func (l *Ledger) file(s *stripe, d *debt, now int64) {
	d.changes = slices.DeleteFunc(d.changes, func(c storage.Change) bool { return c.Amount == 0 || c.Ends() <= now })
	if d.penalty != nil && d.penalty.Ends() <= now {
		d.penalty = nil
	}
	filed := s.debts[d.local] == d
	switch open := d.owesSomething() || d.paying != nil; {
	case open && !filed:
		l.makeRoom(s)
		s.debts[d.local] = d
		l.payLater(shortestPause)
	case filed && !open:
		l.drop(s, d)
	}
}

func (l *Ledger) drop(s *stripe, d *debt) {
	l.keys.Add(-1)
	delete(s.debts, d.local)
	if len(s.debts) == 0 {
		s.debts = nil // a map never shrinks
	}
}

// makeRoom prepares s for one more key.
func (l *Ledger) makeRoom(s *stripe) {
	if l.keys.Add(1) > l.maxKeys {
		var least *debt
		seen := 0
		for _, d := range s.debts { // in random order
			if d.paying == nil && (least == nil || d.worth() < least.worth()) {
				least = d
			}
			seen++
			if seen == evictionCandidates {
				break
			}
		}
		if least != nil {
			l.drop(s, least)
		}
	}
	if s.debts == nil {
		s.debts = map[uint64]*debt{}
	}
}

func (d *debt) worth() (worth int64) {
	if d.penalty != nil {
		return storage.MaxCount
	}
	for _, change := range d.changes {
		worth = max(worth, change.Amount)
	}
	return worth
}

// limitCopies lets all the debts under one limit share a copy of it that never changes.
type limitCopies struct {
	mu     sync.Mutex
	copies map[storage.Limit]*storage.Limit
}

const mostCopies = 1000

func (c *limitCopies) copyOf(limit *storage.Limit) *storage.Limit {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.copies[*limit]; known != nil {
		return known
	}
	if c.copies == nil || len(c.copies) == mostCopies {
		c.copies = map[storage.Limit]*storage.Limit{}
	}
	fresh := *limit
	fresh.Name = strings.Clone(limit.Name)
	c.copies[fresh] = &fresh
	return &fresh
}
