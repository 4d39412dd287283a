package counting

import (
	"slices"
	"sync"

	"github.com/limiter/limiter/storage"
)

// Times are in microseconds.
const (
	// A key is busy if the store admits it this often within busyWithin.
	busyRequests, busyWithin = 8, 250_000
	// A purse is filled for about this long, and replaced before it is that old or empty.
	purseFor = 500_000
	// purseLife leaves time for the unused units to be back within a second.
	purseLife = 750_000
	// mostGrowth keeps a short burst from being taken for the key's rate.
	mostGrowth = 16

	purseShards, pursesPerShard = 256, 64
)

// prepay admits busy keys from units that the store has counted in advance. All the instances
// together hold at most a hundredth of a limit, which the store sees to. There are at most
// 16,384 purses, at under 2 KB each.
type prepay struct {
	limiter *Limiter
	shards  [purseShards]purseShard
}

type purseShard struct {
	sync.Mutex
	purses map[uint64]*purse // by Step.Local
	recent [32]tally
}

// tally is a key's latest requests to the store.
type tally struct {
	local                  uint64
	since, requests, units int64
}

func (p *prepay) shardOf(d *Decision) *purseShard { return &p.shards[d.Local%purseShards] }

// draw reports whether it could admit a take without the store. p may be nil.
func (p *prepay) draw(d *Decision) bool {
	if p == nil || d.Op.Kind != storage.Take {
		return false
	}
	s := p.shardOf(d)
	s.Lock()
	defer s.Unlock()
	purse := s.purses[d.Local]
	if purse == nil || d.At >= purse.ends || d.Op.Cost > purse.left || !slices.Equal(d.Op.Limits, purse.limits()) {
		return false
	}
	purse.left -= d.Op.Cost
	purse.admit(d)
	size, age := purse.paid.Op.Cost, d.At-purse.paid.At
	if !purse.replaced && (purse.left <= size/4 || age > purseFor) {
		wanted := float64(size-purse.left) * min(purseFor/float64(max(age, 1)), mostGrowth)
		p.replace(purse, d, min(int64(wanted), purse.room))
	}
	return true
}

// putBack undoes draw, and reports whether it was in time to.
func (p *prepay) putBack(d *Decision) bool {
	s := p.shardOf(d)
	s.Lock()
	defer s.Unlock()
	if s.purses[d.Local] != d.purse {
		return false
	}
	d.purse.left += d.Op.Cost
	return true
}

// note follows a step that went to the store. p may be nil.
func (p *prepay) note(d *Decision) {
	if p == nil {
		return
	}
	s := p.shardOf(d)
	s.Lock()
	defer s.Unlock()
	switch current := s.purses[d.Local]; {
	case d.Op.Kind > storage.Adjust && current != nil: // a block or a reset holds here at once
		p.close(current)
	case d.Op.Kind == storage.Take && d.Answered && d.Result.Allowed && current == nil:
		p.count(s, d)
	}
}

// count gives a key its first purse, once it is busy.
func (p *prepay) count(s *purseShard, d *Decision) {
	t := &s.recent[d.Local/purseShards%uint64(len(s.recent))]
	if t.local != d.Local || d.At-t.since > busyWithin || t.requests == busyRequests {
		*t = tally{local: d.Local, since: d.At}
	}
	t.requests++
	t.units += d.Op.Cost
	if t.requests < busyRequests || len(s.purses) == pursesPerShard {
		return
	}
	size := min(2*t.units, roomAfter(d, 0))
	if !worthPaying(size, d) {
		return
	}
	if s.purses == nil {
		s.purses = map[uint64]*purse{}
	}
	empty := new(purse) // which keeps the key's place
	empty.paid.Local = d.Local
	s.purses[d.Local] = empty
	p.replace(empty, d, size)
}

func worthPaying(size int64, d *Decision) bool { return size >= busyRequests*max(d.Op.Cost, 1) }

// mostPrepaid returns how many units all the instances may hold, given a key's standing.
func mostPrepaid(d *Decision) int64 {
	most := int64(storage.MaxCount)
	for i := range d.Result.Usages {
		switch u := &d.Result.Usages[i]; {
		case u.Limit.IsPrepaid(): // which is what this sets
		case u.Limit.Algorithm == storage.InFlight || u.Limit.Algorithm == storage.Unlimited:
			return 0
		default:
			most = min(most, u.Size/100)
		}
	}
	return most
}

// roomAfter returns the most that one purse should take, given the store's answer and
// how many prepaid units are about to go back. It leaves some for the other instances.
func roomAfter(d *Decision, returning int64) int64 {
	if hasOtherCounts(d) {
		return 0
	}
	room := (mostPrepaid(d) - d.Record.Prepaid(d.Op.At) + returning) / 2
	for i := range d.Result.Usages {
		if u := &d.Result.Usages[i]; !u.Limit.Soft && !u.Limit.IsPrepaid() {
			room = min(room, u.Remaining/16)
		}
	}
	return room
}

// hasOtherCounts reports whether d's key is also counted under a limit that d lacks. A record
// has one figure for prepaid units, which would put off that limit's thresholds and shorten its waits.
func hasOtherCounts(d *Decision) bool {
	for _, count := range d.Record.Counts {
		isOwn := func(limit storage.Limit) bool { return limit.ID == count.ID }
		if count.Algorithm != storage.InFlight && !slices.ContainsFunc(d.Op.Limits, isOwn) {
			return true
		}
	}
	return false
}

// closeAll begins to give all the units back. p may be nil.
func (p *prepay) closeAll() {
	if p == nil {
		return
	}
	for i := range p.shards {
		s := &p.shards[i]
		s.Lock()
		for _, purse := range s.purses {
			p.close(purse)
		}
		s.Unlock()
	}
}
