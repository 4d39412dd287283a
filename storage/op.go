package storage

import "slices"

// Kind says what an [Op] does.
type Kind uint8

const (
	// Take uses up Cost under every limit if it fits them all, and otherwise nothing.
	Take Kind = iota
	// Peek reports what Take would answer, and changes nothing.
	Peek
	// Adjust makes Changes, even past a limit, and lengthens the Penalty.
	Adjust
	// Block is an Adjust whose Penalty is on the caller's clock.
	Block
	// Adopt is an Adjust that brings in format 1's counts, once for each limit.
	Adopt
	// Grant adds the Amounts of Changes to their limits, until the running windows end.
	Grant
	// Unblock ends a block or a lockout.
	Unblock
	// Reset clears the record.
	Reset
)

// Op is one operation on one key.
type Op struct {
	Kind Kind
	// Guessed says that the store did not give the Marks of Changes. A refund then
	// goes to the window that is running, unless the one in its Mark has ended.
	Guessed bool
	// Repeats is how many further requests, all alike, the Op stands for. As many
	// as fit are admitted, and the Result is the last one's.
	Repeats int64
	// At is the caller's clock.
	At   int64
	Cost int64
	// Limits are those to take from, and to report on.
	Limits []Limit
	// Lockout is the lengths of the lockouts that a refusal can begin.
	Lockout []int64
	// Thresholds are percentages of each Calendar limit, in rising order.
	Thresholds []int64
	Changes    []Change
	Penalty    Penalty
	// Seal is, for Unblock and Reset, until when to adopt nothing that they have cleared.
	Seal int64
}

// Change corrects the count of one limit.
type Change struct {
	Limit *Limit
	// Amount is charged, or if it is below 0 given back.
	Amount int64
	// Mark says which take is corrected. The zero Mark charges as of now.
	Mark Mark
}

// Mark is where a take went.
type Mark struct {
	// Time is the end of the window, or when the bucket was taken from.
	Time int64
	// Missing and Returned are the bucket's, just after the take.
	Missing, Returned float64
}

// Result is the answer to an [Op].
type Result struct {
	// Allowed says that the Cost fits every limit, and that the key is not blocked.
	Allowed bool
	// Blocked says that a block or a lockout is running.
	Blocked bool
	// Dropped says that the record was full, and lost a count that had not ended.
	Dropped bool
	// Passed says that one of Usages has passed a threshold.
	Passed bool
	// Usages has one for each of the Op's Limits.
	Usages []Usage
	// Found is the State before the Op. The limiter works its answers out from it.
	Found State
}

// Usage is a key's standing under one limit, after an [Op].
type Usage struct {
	Limit *Limit
	Fits  bool
	// Size is the Limit's, plus any grant.
	Size      int64
	Used      int64
	Remaining int64
	// Wait is the time until the Cost fits. If it does, it is the time until the
	// window ends or the bucket is full.
	Wait int64
	Mark Mark
	// The thresholds above From, and up to To, were passed by this Op.
	From, To int64

	count Count // as of the Op's time
	moved bool  // to another Anchor
	index int   // in the Record, or -1
}

// CanFit reports whether there would be room for cost, were the key unused.
func (u *Usage) CanFit(cost int64) bool {
	cost = u.Limit.CostOf(cost)
	if u.Limit.Soft {
		return cost <= MaxCount
	}
	return u.Size > 0 && cost <= min(u.Size, MaxCount)
}

// Shift moves op to a clock that is ahead by skew.
func (op *Op) Shift(skew int64) {
	op.At += skew
	if op.Kind == Block {
		op.Penalty.BlockedUntil += skew
	}
}

// Like reports whether two Ops differ in nothing but their time and Repeats.
func (op *Op) Like(other *Op) bool {
	return op.Kind == other.Kind && op.Cost == other.Cost && op.Guessed == other.Guessed &&
		op.Penalty == other.Penalty && op.Seal == other.Seal &&
		same(op.Limits, other.Limits) && same(op.Lockout, other.Lockout) && same(op.Thresholds, other.Thresholds) &&
		same(op.Changes, other.Changes)
}

func same[T comparable](a, b []T) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.Equal(a, b))
}
