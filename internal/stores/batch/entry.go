package batch

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/limiter/limiter/storage"
)

// Entry is what a driver sees of one Call, or of several that are alike.
type Entry struct {
	Key    string
	Op     storage.Op
	Recurs bool // a later entry of the batch has this key
	// Joined says that the entry and the next are takes for [storage.Together].
	Joined bool

	// Found is the driver's answer: what the store held before Op.
	Found storage.State
	// Skew is how far the store's clock is ahead of ours, if the driver knows.
	Skew int64

	order   uint64
	inGroup bool // it is Joined, or the entry before is
	earlier int  // the entry before with this key, or -1
	err     error
	lost    bool // it may have taken effect in spite of err
}

// Group returns the first of entries, and those that are joined to it.
func Group(entries []Entry) []Entry {
	n := 1
	for entries[n-1].Joined {
		n++
	}
	return entries[:n]
}

// FailAll says that none of entries took effect.
func FailAll(entries []Entry, err error) {
	for i := range entries {
		entries[i].Fail(err)
	}
}

// Fail says that e took no effect.
func (e *Entry) Fail(err error) { e.err, e.lost = err, false }

// Lose says that the store's reply is lost, so that e may have taken effect.
func (e *Entry) Lose(err error) { e.err, e.lost = err, true }

// FailWrite says that a write failed, and judges from err if it may have taken effect.
func (e *Entry) FailWrite(err error) { e.err, e.lost = err, Interrupted(err) }

// Interrupted reports whether err is a call that was cut off, and not one that
// was turned down.
func Interrupted(err error) bool {
	return HungUp(err) || errors.Is(err, context.Canceled) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// HungUp reports whether err says that the other end closed the connection.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// Faults reports whether err says something about the store's health, and not
// only about one key or operation.
func Faults(err error) bool {
	return err != nil && !errors.Is(err, storage.ErrForeignValue) && !errors.Is(err, errors.ErrUnsupported)
}
