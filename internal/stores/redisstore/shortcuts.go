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
//   - A record that is just the take's windows, running and with room, is added to in place.
//     The script need only compare the bytes around each count with those that it is given.

// appendShortcuts writes them for op, and returns how many windows the second has.
func appendShortcuts(b []byte, op *storage.Op) (_ []byte, windows byte) {
	var first []byte
	var ttl int64
	if op.Kind == storage.Take {
		if state, res := storage.Apply(storage.State{}, *op); res.Allowed {
			first, ttl = state.Bytes(), state.Expires(*op)-op.At/1000+1000
		}
	}
	const never = 1<<16 - 1 // a size that no record has
	size := never
	if len(first) > 0 && !slices.ContainsFunc(op.Limits, func(l storage.Limit) bool { return l.Algorithm >= storage.Bucket || l.CostOf(op.Cost) == 0 }) {
		size, windows = len(first), byte(len(op.Limits))
	}
	b = binary.LittleEndian.AppendUint16(b, uint16(size))
	b = append(binary.LittleEndian.AppendUint16(b, uint16(len(first))), first...)
	b = appendSized(b, func(b []byte) []byte { return strconv.AppendInt(b, ttl, 10) })
	for i := range int(windows) {
		b = appendWindow(b, op, i)
	}
	return b, windows
}

// appendWindow writes the layout of a count, the bytes before and after its numbers, the most
// that it may come to, the amount to add, and its anchor: -1 if it has a previous window there.
func appendWindow(b []byte, op *storage.Op, i int) []byte {
	l := &op.Limits[i]
	var headSpace, tailSpace [96]byte
	head := headSpace[:0]
	if i == 0 {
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
	return appendNumbers(b, most, float64(l.CostOf(op.Cost))*float64(1+op.Repeats), anchor)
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
