package storage

import "github.com/limiter/limiter/internal/format"

// slotWait is the wait to report for a slot, since nobody knows when one will be free.
const slotWait = 1000

// nextWindow serves fixed, sliding and calendar windows, and requests in flight.
// Those are counted in the window where they were taken or last renewed, and
// stay in view for the whole of the next.
func (s State) nextWindow(op *Op, res *Result) State {
	if s.End-op.Now > op.Window+maxLag && !op.KeepsEnd {
		s.End = op.Now + op.Window
	}
	now := s.at(op)
	if op.Kind != Take && now.adjust(op) {
		s = now
	}

	left := now.End - op.Now
	if !op.KeepsEnd {
		left = min(left, op.Window)
	}
	limit := min(op.Max, format.MaxCount)
	used := now.used(op)
	allowed := limit > 0 && op.Cost <= max(limit-used, 0)
	if op.InFlight {
		left = slotWait
	}
	var retry int64
	if !allowed {
		retry = now.retryIn(op, limit, left)
	} else if op.Kind == Take && op.Cost > 0 {
		now.Count += op.Cost
		used += op.Cost
		s = now
	}
	res.Allowed, res.Remaining, res.State = allowed, max(op.Max-used, 0), now
	res.ResetIn, res.RetryIn = left, retry
	return s
}

// at moves s on to the window that holds op.Now.
func (s State) at(op *Op) State {
	switch {
	case op.Now < s.End:
		return s
	case s.Count > 0 && op.Now < s.End+op.Retention():
		return State{End: s.End + op.Window, Previous: min(s.Count, blockMark-1)}
	case op.Ends != 0:
		return State{End: max(op.Ends, op.Now+1)}
	}
	return State{End: op.Now + op.Window}
}

func (s State) used(op *Op) int64 {
	if s.Previous == 0 || op.InFlight {
		return s.Count + s.Previous
	}
	return s.Count + weigh(s.Previous, min(s.End-op.Now, op.Window), op.Window)
}

// weigh returns the share of the previous window's count that is still in view.
// Rounding up would refuse a client that is steadily under a small limit. It uses
// floats so that Lua gets the same answer.
func weigh(previous, left, window int64) int64 {
	return int64(float64(previous) * float64(left) / float64(window))
}

// adjust makes the change of a Refund, a Charge or a Renew, and reports whether there is one.
func (s *State) adjust(op *Op) bool {
	switch {
	case op.Kind == Refund:
		return s.refund(op)
	case op.Kind == Charge:
		return s.charge(op)
	case op.Kind == Renew && op.Charged != s.End:
		s.refund(op)
		s.Count += min(op.Cost, format.MaxCount-s.Count)
		return true
	}
	return false
}

// refund reports whether the window that was charged still counts.
func (s *State) refund(op *Op) bool {
	switch {
	case op.Charged == s.End && s.Count > 0:
		s.Count = max(s.Count-op.Cost, 0)
	case op.Charged == s.End-op.Window && s.Previous > 0:
		s.Previous = max(s.Previous-op.Cost, 0)
	default:
		return false
	}
	return true
}

// charge reports whether the window to charge still counts. It adds to the
// window that is open here, or else opens the caller's.
func (s *State) charge(op *Op) bool {
	empty := s.Count == 0 && s.Previous == 0
	switch {
	case op.Cost == 0 || op.Now >= op.Charged+op.Retention():
		return false
	case op.Now < op.Charged:
		if empty {
			s.End = min(op.Charged, op.Now+op.Window)
		}
		s.Count += min(op.Cost, format.MaxCount-s.Count)
	default:
		if empty {
			s.End = op.Charged + op.Window
		}
		s.Previous += min(op.Cost, blockMark-1-s.Previous)
	}
	return true
}

// retryIn returns the time until a refused op fits. One that never will is
// told the window's end.
func (s State) retryIn(op *Op, limit, left int64) int64 {
	if !op.Sliding || op.InFlight || limit <= 0 || op.Cost > limit {
		return left
	}
	fading, room := s.Previous, limit-op.Cost-s.Count
	if room < 0 { // it has to wait for this window's own count to fade
		fading, room, left = s.Count, limit-op.Cost, left+op.Window
	}
	inView := int64(float64(room+1) * float64(op.Window) / float64(fading))
	for weigh(fading, inView, op.Window) > room {
		inView--
	}
	return max(left-inView, 1)
}
