package storage

// amend carries out all the operations but Take and Peek.
func (r *Record) amend(op *Op) (changed bool) {
	switch op.Kind {
	case Reset:
		r.Counts, r.countsSealed = r.Counts[:0], max(r.countsSealed, op.Seal)
		fallthrough
	case Unblock:
		r.Penalty, r.blocksSealed = Penalty{}, max(r.blocksSealed, op.Seal)
		return true
	case Adopt:
		changed = op.At >= r.countsSealed && r.adopt(op)
	default:
		changed = r.adjust(op)
	}
	before := r.Penalty
	if op.Kind != Adopt || op.At >= r.blocksSealed {
		r.Lengthen(op.Penalty)
	}
	return changed || r.Penalty != before
}

func (r *Record) adjust(op *Op) (changed bool) {
	var u Usage
	for i := range op.Changes {
		change := &op.Changes[i]
		r.read(change.Limit, op.At, &u)
		applied := u.count.change(change, op)
		if !applied && change.Limit.IsPrepaid() && !op.Guessed {
			break // a reset has cleared the units that the other changes would give back
		}
		if passed := r.pass(&u, op); passed || applied {
			r.write(&u)
			changed = true
		}
		if applied && change.Amount < 0 && change.Limit.Algorithm != InFlight && op.At < r.LockedUntil {
			// The request that began the lockout was refused for one that did not count after all.
			r.LockedUntil, r.Lockouts, r.Offending = op.At, max(r.Lockouts-1, 0), false
		}
	}
	if r.Lockouts == 0 {
		r.LockedUntil = 0
	}
	return changed
}

func (r *Record) adopt(op *Op) (changed bool) {
	var u Usage
	adopting := map[uint32]bool{} // a sliding window brings two Changes
	for i := range op.Changes {
		change := &op.Changes[i]
		r.read(change.Limit, op.At, &u)
		if (!u.count.adopted || adopting[u.count.ID]) && u.count.change(change, op) {
			u.count.adopted, adopting[u.count.ID], changed = true, true, true
			r.write(&u)
		}
	}
	return changed
}

// change reports whether it came in time to matter.
func (c *Count) change(change *Change, op *Op) bool {
	amount := float64(float64(change.Amount) * float64(1+op.Repeats))
	switch {
	case op.Kind == Grant:
		c.Granted = int64(min(float64(c.Granted)+amount, MaxCount))
		return true
	case change.Limit.Algorithm == Bucket:
		return c.changeBucket(change.Limit, amount, change.Mark)
	case amount < 0:
		return c.refund(change.Limit, -amount, change.Mark.Time, op)
	}
	return c.charge(change.Limit, amount, change.Mark.Time, op.At)
}

// Ends returns the time from which a Change with a Mark would have no effect.
func (c *Change) Ends() int64 {
	switch l := c.Limit; {
	case l.Algorithm == Bucket:
		return c.Mark.Time + l.timeToRefill(max(float64(c.Amount), -float64(c.Amount), c.Mark.Missing))
	case l.Algorithm.Lingers():
		return c.Mark.Time + l.Window
	}
	return c.Mark.Time
}
