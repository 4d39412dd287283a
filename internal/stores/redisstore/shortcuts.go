package redisstore

import (
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/limiter/limiter/storage"
)

// Lua is slow, so the two commonest steps are worked out here as far as they can be:
//
//   - A key that has no record gets the first one, ready made.
//   - A record that is just the operation's windows, all running, is changed in place if the
//     counts stay in range. The script need only compare the bytes around each with those it is given.

// appendShortcuts writes them for op, and returns how many windows the second has.
func appendShortcuts(b []byte, op *storage.Op, changes []storage.Change) (_ []byte, windows byte) {
	first, ttl := firstRecord(op)
	onlyCounts := op.Kind == storage.Take || op.Kind == storage.Adjust && !op.Guessed && op.Penalty == storage.Penalty{}
	if !onlyCounts || slices.ContainsFunc(changes, isSpecial) {
		changes = nil
	}
	b = append(binary.LittleEndian.AppendUint16(b, uint16(len(first))), first...)
	b = appendSized(b, func(b []byte) []byte { return strconv.AppendInt(b, ttl, 10) })
	sizeAt, size := len(b), 0
	b = append(b, 0, 0)
	for i, change := range changes {
		var stored int
		b, stored = appendWindow(b, op, change, i == 0)
		size += stored
	}
	binary.LittleEndian.PutUint16(b[sizeAt:], uint16(size))
	return b, byte(len(changes))
}

// firstRecord returns what op leaves under a new key, if that is all there is to do, and its TTL in milliseconds.
func firstRecord(op *storage.Op) (first []byte, ttl int64) {
	var record storage.Record
	var res storage.Result
	if !record.Apply(op, &res) || len(record.Counts) == 0 || op.Kind == storage.Take && !res.Allowed {
		return nil, 0
	}
	return record.Bytes(), record.Life(op.At)/1000 + 1000
}

// takenBy appends what one of a take's requests adds to each count.
func takenBy(op *storage.Op, changes []storage.Change) []storage.Change {
	for i := range op.Limits {
		if l := &op.Limits[i]; l.Algorithm != storage.Unlimited {
			changes = append(changes, storage.Change{Limit: l, Amount: l.CostOf(op.Cost)})
		}
	}
	return changes
}

// isSpecial reports whether a change may do more than add to the running window, or take from the one in its Mark.
func isSpecial(c storage.Change) bool {
	return c.Limit.Algorithm == storage.Bucket || c.Limit.IsPrepaid() || c.Amount == 0 || c.Amount < 0 != (c.Mark.Time != 0)
}

// appendWindow writes the layout of a count, the bytes before and after its numbers, the most
// that it may come to, the amount to add, its anchor or -1 if it has a previous window there,
// and the end that it must have or 0. It also returns how many of a record's bytes those are.
func appendWindow(b []byte, op *storage.Op, change storage.Change, isFirst bool) (_ []byte, stored int) {
	l := change.Limit
	var headSpace, tailSpace [96]byte
	head := headSpace[:0]
	if isFirst {
		head = append(head, 2, 0) // the version, and no block or lockout
	}
	head = append(binary.LittleEndian.AppendUint32(head, l.ID), byte(l.Algorithm))
	tail := l.AppendDescription(tailSpace[:8+2]) // after no grant, and no threshold passed

	b = appendSized(b, func(b []byte) []byte {
		b = strconv.AppendInt(append(b, "<c"...), int64(len(head)), 10)
		return strconv.AppendInt(append(b, "xddddc"...), int64(len(tail)), 10)
	})
	b = append(append(b, byte(len(head))), head...)
	b = append(append(b, byte(len(tail))), tail...)

	most, anchor := float64(sizeOf(l)), float64(-1)
	if l.Algorithm == storage.Calendar {
		anchor = float64(l.Anchor)
		if len(op.Thresholds) > 0 {
			most = min(most, float64(l.Max)*float64(op.Thresholds[0])/100-1)
		}
	}
	b = appendNumbers(b, most, float64(change.Amount)*float64(1+op.Repeats), anchor, float64(change.Mark.Time))
	return b, len(head) + 1 + 4*8 + len(tail)
}

// sizeOf returns the most that l admits, apart from any grant.
func sizeOf(l *storage.Limit) int64 {
	if l.Soft {
		return storage.MaxCount
	}
	return min(l.Size(), storage.MaxCount)
}

// appendSized puts its length before what write appends.
func appendSized(b []byte, write func([]byte) []byte) []byte {
	start := len(b)
	b = write(append(b, 0))
	b[start] = byte(len(b) - start - 1)
	return b
}
