package count

import (
	"slices"
	"time"

	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

// Prepare hashes key, reads the clock, and gives d an operation for each of rules.
func (c *Counter) Prepare(d *Decision, kind storage.Kind, key []byte, rules []limits.Rule, cost int) {
	now := c.Now()
	hash := c.hasher.Private(key)
	if len(d.parts) != len(rules) || len(d.Parts) != len(rules) {
		d.resize(len(rules), len(rules))
	}
	d.begin(c, kind, now)
	special := false
	for i := range rules {
		p, rule := &d.parts[i], &rules[i]
		p.setRule(rule, hash)
		p.setOp(kind, int64(cost), now)
		special = special || rule.Op.InFlight || rule.Limit.Period != 0
	}
	if special {
		c.finishOps(d)
	}
	if c.mayBlock.Load() {
		c.addGuard(d, hash)
	}
	if c.store != nil {
		c.nameAll(d, key)
	}
}

// Again prepares d for another operation on the key and limits of earlier.
func (c *Counter) Again(d, earlier *Decision, kind storage.Kind, cost int) {
	d.resize(len(earlier.Parts), len(earlier.parts))
	d.begin(c, kind, c.Now())
	for i := range d.parts {
		p, same := &d.parts[i], &earlier.parts[i]
		p.Rule, p.Slot, p.Call = same.Rule, same.Slot, same.Call
		p.setOp(kind, int64(cost), d.Now)
	}
	c.finishOps(d)
	if d.guard() != nil {
		c.setGuardOp(d)
	}
}

// resize keeps the parts that d has.
func (d *Decision) resize(limits, parts int) {
	d.parts = slices.Grow(d.parts, max(parts-len(d.parts), 0))[:parts]
	d.Parts = d.parts[:limits]
}

func (d *Decision) begin(c *Counter, kind storage.Kind, now int64) {
	d.Counter, d.Kind, d.Now = c, kind, now
	d.progress = progress{}
	d.cost.reopen()
}

// setRule takes the private hash of the key.
func (p *Part) setRule(rule *limits.Rule, hash uint64) {
	p.Rule, p.Slot = rule, hash^rule.Salt
	p.Hash = keyhash.Short(p.Slot)
}

func (p *Part) setOp(kind storage.Kind, cost, now int64) {
	p.Op = p.Rule.Op
	p.Op.Kind, p.Op.Cost, p.Op.Now = kind, cost, now
}

// finishOps adds what slots and calendars need.
func (c *Counter) finishOps(d *Decision) {
	for i := range d.Parts {
		p := &d.Parts[i]
		if p.Op.InFlight {
			p.Op.Cost = 1
			d.wantsSlots = true
		}
		c.setPeriod(p)
	}
}

// addGuard makes d look for a block, unless one of its limits would hold that.
func (c *Counter) addGuard(d *Decision, hash uint64) {
	for i := range d.Parts {
		if rule := d.Parts[i].Rule; rule == c.Guard || rule.Counter == c.Guard.Counter {
			return
		}
	}
	d.resize(len(d.Parts), len(d.Parts)+1)
	d.guard().setRule(c.Guard, hash)
	c.setGuardOp(d)
}

func (c *Counter) setGuardOp(d *Decision) {
	guard := d.guard()
	if d.Kind == storage.Reset {
		guard.setOp(storage.Reset, 1, d.Now)
	} else {
		guard.setOp(storage.Peek, 0, d.Now)
	}
	c.setPeriod(guard)
}

func (c *Counter) setPeriod(p *Part) {
	if p.Rule.Limit.Period == 0 {
		return
	}
	wall := p.Op.Now
	if c.inProcess {
		wall = time.Now().UnixMilli()
	}
	p.Rule.SetPeriod(&p.Op, wall)
}
