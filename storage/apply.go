package storage

// maxLag is how far a caller's clock may trail the one that last wrote the State.
// Requests that overtake each other trail a little. More than this is a clock
// that stepped back.
const maxLag = 10_000

// Apply is the arithmetic of every kind of limit. It returns the State to keep
// after op, and op's Result. A State that comes back unchanged need not be stored.
//
// The Redis script makes the same change of State, and storagetest holds the two together.
func Apply(s State, op Op) (next State, res Result) {
	next = s.Next(&op, &res)
	return next, res
}

// Next is [Apply] without the copying of Op and Result, for the fastest backends.
func (s State) Next(op *Op, res *Result) State {
	if op.Kind == Reset {
		s = State{}
	}
	switch {
	case s.Previous >= blockMark || op.Kind == Block:
		return s.nextBlocked(op, res)
	case op.Burst > 0 && op.Max > 0:
		return s.nextBucket(op, res)
	}
	return s.nextWindow(op, res)
}

// Expires returns the time from which s no longer matters and may be deleted.
func (s State) Expires(op Op) int64 { return s.End + op.Retention() }

// Retention is how long a count still matters after its window has ended.
func (op *Op) Retention() int64 {
	if op.Sliding || op.InFlight {
		return op.Window
	}
	return 0
}
