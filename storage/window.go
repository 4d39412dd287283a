package storage

import (
	"github.com/limiter/limiter/internal/format"
)

// maxLag is how far a caller's clock may trail the one that opened the window.
// Requests that overtake each other trail a little; more than this is a clock
// that stepped back.
const maxLag = 10_000

// Apply is the window arithmetic: it returns the State to keep after op, and
// op's Result. A State that comes back unchanged need not be stored.
//
// redis.lua makes the same change of State, and storagetest holds the two together.
func Apply(s State, op Op) (next State, res Result) {
	next = s.Next(&op, &res)
	return next, res
}

// Next is [Apply] without the copying of Op and Result, for the fastest backends.
func (s State) Next(op *Op, res *Result) State {
	if op.Kind == Reset {
		s = State{}
	}
	if s.End-op.Now > op.Window+maxLag && !op.KeepsEnd {
		s.End = op.Now + op.Window
	}
	now := s.At(op)
	if op.Kind == Refund && now.refund(op) || op.Kind == Charge && now.charge(op) {
		s = now
	}

	left := now.End - op.Now
	if !op.KeepsEnd {
		left = min(left, op.Window)
	}
	limit := min(op.Max, format.MaxCount)
	used := now.Count + weigh(now.Previous, min(left, op.Window), op.Window)
	allowed := limit > 0 && op.Cost <= max(limit-used, 0)
	var retry int64
	if !allowed {
		retry = now.retryIn(op, limit, left)
	} else if op.Kind == Take && op.Cost > 0 {
		now.Count += op.Cost
		used += op.Cost
		s = now
	}
	res.Allowed, res.Remaining, res.ResetIn, res.RetryIn, res.State = allowed, max(op.Max-used, 0), left, retry, now
	return s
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
	if op.Cost == 0 || op.Now >= op.Charged+op.Retention() {
		return false
	}
	end, count := min(op.Charged, op.Now+op.Window), &s.Count
	if op.Now >= op.Charged {
		end, count = op.Charged+op.Window, &s.Previous
	}
	if s.Count == 0 && s.Previous == 0 {
		s.End = end
	}
	*count += min(op.Cost, format.MaxCount-*count)
	return true
}

// Expires returns the time from which s no longer matters and may be deleted.
func (s State) Expires(op Op) int64 { return s.End + op.Retention() }

// Retention is how long a count matters after its window has ended.
func (op *Op) Retention() int64 {
	if op.Sliding {
		return op.Window
	}
	return 0
}

// At moves s on to the window that holds op.Now.
func (s State) At(op *Op) State {
	switch {
	case op.Now < s.End:
		return s
	case s.Count > 0 && op.Now < s.End+op.Retention():
		return State{End: s.End + op.Window, Previous: s.Count}
	}
	return State{End: op.Now + op.Window}
}

// weigh returns the share of the previous window's count that is still in
// view. Rounding up would refuse a client that is steadily under a small limit.
// It uses floats so that Lua gets the same answer.
func weigh(previous, left, window int64) int64 {
	if previous == 0 {
		return 0
	}
	return int64(float64(previous) * float64(left) / float64(window))
}

// retryIn returns the time until a refused op fits. One that never will is
// told the window's end.
func (s State) retryIn(op *Op, limit, left int64) int64 {
	if !op.Sliding || limit <= 0 || op.Cost > limit {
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
