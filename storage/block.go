package storage

import "github.com/limiter/limiter/internal/format"

// A blocked State has blockMark plus the block's end in Previous. End and Count are
// as they will be when the block ends, so that the limit goes on from there.
const blockMark = 1 << 52

// BlockedUntil returns the end of the key's last block, or 0.
func (s State) BlockedUntil() int64 { return max(s.Previous-blockMark, 0) }

func (s State) nextBlocked(op *Op, res *Result) State {
	until, under := s.BlockedUntil(), s
	if s.Previous >= blockMark {
		under.Previous = 0
	}
	lockout := op.Kind == Block && op.Cost > 0
	begins := op.Kind == Block && op.Charged > max(until, op.Now) && (!lockout || until <= op.Now)
	if begins {
		until = op.Charged
	}

	later := *op
	later.Now = max(until, op.Now)
	if op.Kind == Block || op.Kind == Take && until > op.Now {
		later.Kind = Peek
	}
	next := under.Next(&later, res)
	switch {
	case until > op.Now:
	case next == under:
		return s
	default:
		return next
	}

	if begins || next != under {
		blocked := res.State.frozen(&later)
		if begins && lockout {
			blocked.End, blocked.Count = until+op.Window, min(under.at(op).Count+1, format.MaxCount)
		}
		s = blocked
	}
	res.Allowed, res.Remaining, res.State = false, 0, s
	res.ResetIn += until - op.Now
	res.RetryIn += until - op.Now
	return s
}

// frozen returns s as blocked until op.Now. To free Previous, a window's is added
// to its Count, and a bucket's, which is under a millisecond's worth, is dropped.
func (s State) frozen(op *Op) State {
	if op.Burst == 0 || op.Max <= 0 {
		s.Count = min(s.used(op), format.MaxCount)
	}
	if s.Count == 0 {
		s.End = op.Now
	}
	s.Previous = blockMark + op.Now
	return s
}
