package counting

import (
	"slices"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/storage"
)

// purse is some units for one key. Its shard's lock guards it.
type purse struct {
	// paid is the take that paid for them. Its last limit is the PrepaidLimit.
	paid     Decision
	left     int64
	ends     int64
	room     int64 // for the next purse
	replaced bool  // or soon to be
}

func (p *purse) limits() []storage.Limit { return p.paid.Op.Limits[:len(p.paid.Op.Limits)-1] }

// admit gives d the figures that the store gave p, less what is unused here.
func (p *purse) admit(d *Decision) {
	d.purse, d.Answered = p, false
	d.Result = storage.Result{Allowed: true, Usages: slices.Grow(d.Result.Usages[:0], len(d.Op.Limits))[:len(d.Op.Limits)]}
	for i := range d.Result.Usages {
		u, paid := &d.Result.Usages[i], &p.paid.Result.Usages[i]
		u.Limit, u.Fits, u.Size, u.Mark = &d.Op.Limits[i], true, paid.Size, paid.Mark
		u.Used = max(paid.Used-p.left, 0)
		u.Remaining = max(u.Size-u.Used, 0)
		u.Wait = max(paid.Wait-(d.At-p.paid.At), 0)
	}
}

// replace begins to fill the purse that follows old, for the key of d. The shard's lock is held.
func (p *prepay) replace(old *purse, d *Decision, size int64) {
	if !worthPaying(size, d) {
		p.close(old)
		return
	}
	old.replaced = true
	next := &purse{left: size}
	p.limiter.Again(&next.paid, d, storage.Take, int(size))
	next.paid.setTime(d.At)
	op := &next.paid.Op
	op.Limits = append(slices.Clip(op.Limits), storage.PrepaidLimit(mostPrepaid(d)))
	op.Lockout, op.Thresholds = nil, nil
	p.limiter.calls.start(func() { p.fill(next, old) })
}

// fill pays for next. A call in doubt forfeits its units: to give back what was never taken would pass the limit.
func (p *prepay) fill(next, old *purse) {
	paid := &next.paid
	p.limiter.store.Ask(&paid.Step, true)
	s := p.shardOf(paid)
	s.Lock()
	defer s.Unlock()
	wanted := s.purses[paid.Local] == old
	if wanted {
		p.close(old)
	}
	if paid.Err != nil || !paid.Result.Allowed {
		return
	}
	if !wanted {
		p.giveBack(next)
		return
	}
	next.room = roomAfter(paid, old.paid.Op.Cost)
	for i := range paid.Result.Usages {
		paid.Result.Usages[i].Used -= old.left // which is on its way back
	}
	p.keep(s, next)
}

// keep lets a purse that is paid for be used, until it is too old or one of its windows ends.
func (p *prepay) keep(s *purseShard, purse *purse) {
	life := int64(purseLife)
	for i, limit := range purse.limits() {
		if limit.Algorithm != storage.Bucket {
			life = min(life, purse.paid.Result.Usages[i].Wait)
		}
	}
	purse.ends = purse.paid.At + life
	s.purses[purse.paid.Local] = purse
	time.AfterFunc(time.Duration(purse.ends-clock.Now())*time.Microsecond, func() {
		s.Lock()
		defer s.Unlock()
		if s.purses[purse.paid.Local] == purse {
			p.close(purse)
		}
	})
}

// close ends the use of a key's purse. The shard's lock is held.
func (p *prepay) close(purse *purse) {
	delete(p.shardOf(&purse.paid).purses, purse.paid.Local)
	if purse.paid.Op.Cost > 0 {
		p.giveBack(purse)
	}
}

// giveBack begins to tell the store that a purse is no longer out, and how much of it was
// not used. The shard's lock is held.
func (p *prepay) giveBack(purse *purse) {
	d, usages := NewDecision(), purse.paid.Result.Usages
	p.limiter.Again(d, &purse.paid, storage.Adjust, 0)
	last := len(usages) - 1
	d.addChange(&d.Op.Limits[last], -purse.paid.Op.Cost, usages[last].Mark)
	for i := range last { // even with nothing unused, since what was spent may pass a threshold
		d.addChange(&d.Op.Limits[i], -purse.left, usages[i].Mark)
	}
	p.limiter.calls.start(func() {
		p.limiter.Decide(d)
		d.Free()
	})
}
