package batch

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/limiter/limiter/storage"
)

// Entry is one operation, repeated for each request that was merged into it.
type Entry struct {
	Key    string
	Op     storage.Op
	Times  int64
	Recurs bool // a later entry of the batch has this key

	earlier int // the entry before with this key, or -1

	done    int64          // how many of Times took effect
	last    storage.Result // of the last that did
	refusal storage.Result // of the rest
	err     error          // of the rest, in place of a refusal
	lost    bool           // they may have taken effect in spite of err
}

// mostMergedCost keeps the cost of merged operations from overflowing.
const mostMergedCost = 1 << 32

// merge adds op to e, if they differ in nothing but their time.
func (e *Entry) merge(op storage.Op) bool {
	now := max(e.Op.Now, op.Now)
	op.Now = e.Op.Now
	if op != e.Op || op.Cost > mostMergedCost {
		return false
	}
	e.Op.Now = now
	e.Times++
	return true
}

// Answer answers e through apply, in a few calls however often e repeats:
// first for all of its requests, then for as many as fit.
func (e *Entry) Answer(apply func(storage.Op) (storage.Result, error)) {
	e.done, e.err, e.lost = 0, nil, false
	for n := e.Times; e.done < e.Times; {
		op := e.Op
		op.Cost *= n
		if op.Kind == storage.Peek || op.Kind == storage.Reset {
			op.Cost = e.Op.Cost
		}
		res, err := apply(op)
		if err != nil {
			e.FailWrite(err)
			return
		}
		most := n - 1
		switch {
		case res.Allowed || op.Kind != storage.Take:
			e.done += n
			e.last = res
			most = e.Times - e.done
		case n == 1:
			e.refusal = res
			return
		}
		n = max(min(res.Remaining/max(e.Op.Cost, 1), most), 1)
	}
}

// Apply answers e from the State that the store held, and returns the next.
func (e *Entry) Apply(state storage.State) storage.State {
	e.Answer(func(op storage.Op) (res storage.Result, _ error) {
		state = state.Next(&op, &res)
		return res, nil
	})
	return state
}

// Fail says that e took no effect.
func (e *Entry) Fail(err error) { e.done, e.err, e.lost = 0, err, false }

// Lose says that the store's reply is lost, so that e may have taken effect.
func (e *Entry) Lose(err error) { e.done, e.err, e.lost = 0, err, true }

// FailWrite says that a write failed, and judges from err if it took effect.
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

// answer fills in the answer for the request that has ahead others before it.
func (e *Entry) answer(ahead int64, a *Answer) {
	a.Repeated = ahead != 0 && ahead != e.done
	if ahead >= e.done {
		a.Result, a.Err, a.Lost = e.refusal, e.err, e.lost
		return
	}
	a.Result = e.last
	if e.Op.Kind == storage.Take {
		a.Remaining += (e.done - 1 - ahead) * e.Op.Cost
	}
}

// Faults reports whether err says something about the store's health, and not
// only about one key or operation.
func Faults(err error) bool {
	return err != nil && !errors.Is(err, storage.ErrForeignValue) && !errors.Is(err, errors.ErrUnsupported)
}
