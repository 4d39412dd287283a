package redisstore

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/text"
	"github.com/limiter/limiter/storage"
)

// call is one run of the script.
type call struct {
	batch      *batch.Batch
	entries    []batch.Entry
	program    *program
	withSource bool // EVAL also loads the script: some services refuse SCRIPT LOAD
	operations []byte
	receipt    string

	clock     *serverClock // nil unless the program is the counting one
	plannedAt int64
	asksTime  bool

	sent    bool // in this attempt
	inDoubt bool // an earlier attempt may have run
	reply   string
	err     error
	refused bool // err is Redis's own answer
}

// sending is called when the call has a connection, and reports whether it may go.
// The time that took to open does not count against the reply.
func (c *call) sending() bool {
	c.batch.Progress()
	c.sent = c.clock == nil || c.batch.Send()
	return c.sent
}

// receiptArguments are the script's last ones.
func (c *call) receiptArguments() []string {
	switch {
	case c.receipt == "":
		return nil
	case c.inDoubt:
		return []string{c.receipt, "again"}
	}
	return []string{c.receipt}
}

// newReceipt returns a new key in the hash slot of key.
func newReceipt(key string) string {
	return fmt.Sprintf("%s%s{%s}%016x", keyhash.PrefixOf(key), keyhash.Prefix, key, rand.Uint64())
}

// What a call asks of Redis's clock.
const (
	askNothing = iota
	askTime
	askTimeFirst // and do nothing if ours is wrong
)

// recentOps is how many of the operations before it each one is compared with.
const recentOps = 8

// encode writes the operations as redis.lua reads them. They all run at one time, on Redis's clock.
func (c *call) encode() {
	var now int64
	skew := c.clock.skew()
	for i := range c.entries {
		e := &c.entries[i]
		now = max(now, e.Op.At-e.Skew+skew)
	}
	asks := byte(askNothing)
	if c.asksTime = c.clock.due(c.plannedAt); c.clock.checkedAt.Load() == 0 {
		asks = askTimeFirst
	} else if c.asksTime {
		asks = askTime
	}

	// A byte for each key says which of the operations is its own.
	b := make([]byte, len(c.entries), len(c.entries)+384)
	b = appendNumbers(append(b, asks), now, c.plannedAt+skew)
	ops := make([]*batch.Entry, 0, 16)
	for i := range c.entries {
		e := &c.entries[i]
		e.Op.Shift(now - e.Op.At)
		e.Skew = skew
		first := max(len(ops)-recentOps, 0)
		n := first + slices.IndexFunc(ops[first:], func(other *batch.Entry) bool {
			return e.Op.Repeats == other.Op.Repeats && e.Recurs == other.Recurs && e.Joined == other.Joined && e.Op.Like(&other.Op)
		})
		if n < first {
			n, ops, b = len(ops), append(ops, e), appendOp(b, e)
		}
		b[i] = byte(n + 1)
	}
	c.operations = b
}

func appendOp(b []byte, e *batch.Entry) []byte {
	op := &e.Op
	b = append(b, flag(e.Joined), flag(e.Recurs))
	windows, ends := len(b), len(b)+1
	b = append(b, 0, 0, 0, 0, 0)
	changes := op.Changes
	if op.Kind == storage.Take {
		changes = takenBy(op, make([]storage.Change, 0, 8))
	}
	b, count := appendShortcuts(b, op, changes)
	b[windows] = count

	b = appendNumbers(append(b, byte(op.Kind), byte(len(changes)), byte(len(op.Thresholds))), 1+op.Repeats)
	b = appendNumbers(b, op.Thresholds...)
	for _, change := range changes {
		b = appendItem(b, change, op.At)
	}
	b = appendNumbers(append(b, flag(op.Guessed)), int64(len(op.Lockout)))
	b = appendNumbers(b, op.Lockout...)
	if p := &op.Penalty; op.Kind > storage.Peek {
		b = appendNumbers(b, p.BlockedUntil, p.LockedUntil, p.Lockouts, int64(flag(p.Offending)), op.Seal)
	}
	binary.LittleEndian.PutUint32(b[ends:], uint32(len(b)))
	return b
}

// appendItem writes a limit, and how much to take from it.
func appendItem(b []byte, change storage.Change, now int64) []byte {
	l := change.Limit
	start, end := now, now+l.Window // of a window that opens now
	other := change.Mark.Returned
	if l.Algorithm == storage.Calendar {
		start, end = l.PeriodAt(now)
		other = float64(l.Anchor)
	}
	b = append(binary.LittleEndian.AppendUint32(b, l.ID), byte(l.Algorithm))
	b = appendNumbers(b, sizeOf(l), change.Amount, l.Max, end-start, end, change.Mark.Time)
	b = appendNumbers(b, change.Mark.Missing, other)
	return l.AppendDescription(b)
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func appendNumbers[N int64 | float64](b []byte, numbers ...N) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// answer gives each entry what the script found. It reports whether the script ran.
func (c *call) answer(now int64) (ran bool) {
	reply := text.Bytes(c.reply)
	at := 8 + 2*len(c.entries)
	if len(reply) >= 8 && c.asksTime {
		c.clock.check(c.plannedAt, now, int64(math.Float64frombits(binary.LittleEndian.Uint64(reply))))
	}
	if len(reply) == 8 {
		return false
	}
	for i := 0; i < len(c.entries) && at <= len(reply); i++ {
		start := at
		at += int(binary.LittleEndian.Uint16(reply[8+2*i:]))
		c.entries[i].Found = storage.StateOf(c.reply[start:min(at, len(reply))])
	}
	if at != len(reply) {
		c.err = errReply
		c.fail()
	}
	return true
}

// mayHaveRun reports whether a call that has failed is in doubt.
func (c *call) mayHaveRun() bool { return c.inDoubt || c.sent && !c.refused }

func (c *call) fail() {
	for i := range c.entries {
		if c.mayHaveRun() {
			c.entries[i].Lose(c.err)
		} else {
			c.entries[i].Fail(c.err)
		}
	}
}
