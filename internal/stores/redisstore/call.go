package redisstore

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/limiter/limiter/internal/format"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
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

	clock       *clock
	plannedAt   int64
	skew        int64
	checksClock bool

	sent    bool
	reply   []byte
	err     error
	refused bool // err is Redis's own answer
}

// sending is called when the call has a connection. The time that took to open
// does not count against the reply.
func (c *call) sending() {
	c.sent = true
	c.batch.Progress()
}

// newReceipt returns a new key in the hash slot of key.
func newReceipt(key string) string {
	return fmt.Sprintf("%s{%s}%016x", keyhash.PrefixOf(key), key, rand.Uint64())
}

// encode writes the operations as redis.lua reads them, on Redis's clock.
func (c *call) encode() {
	c.skew, c.checksClock = c.clock.skew.Load(), c.clock.due(c.plannedAt)
	var expected int64
	if c.checksClock {
		expected = c.plannedAt + c.skew
	}
	b := appendNumbers(make([]byte, 0, 128), expected)
	run := 0 // where the length of the current run of equal operations is
	for i := range c.entries {
		e := &c.entries[i]
		if i == 0 || !sameOperation(e, &c.entries[i-1]) {
			run = len(b)
			b = append(b, 0, byte(e.Op.Kind), flagsOf(&e.Op), flag(e.Recurs))
			b = appendOp(b, &e.Op, e.Times, c.skew)
		}
		b[run]++
	}
	c.operations = b
}

func flagsOf(op *storage.Op) byte {
	return flag(op.Retention() > 0) + 2*flag(op.KeepsEnd) + 4*flag(op.InFlight)
}

func appendOp(b []byte, op *storage.Op, times, skew int64) []byte {
	var burst, ends int64
	if op.Max > 0 {
		burst = op.Burst
	}
	if op.Ends != 0 {
		ends = op.Ends + skew
	}
	return appendNumbers(b, times, min(op.Max, format.MaxCount), op.Cost, op.Window, op.Now+skew, op.Charged+skew, burst, ends)
}

func sameOperation(a, b *batch.Entry) bool {
	return a.Op == b.Op && a.Times == b.Times && a.Recurs == b.Recurs
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

// answer works out each entry's answers from what the script found.
func (c *call) answer(now int64) {
	if len(c.reply) != 8+format.Size*len(c.entries) {
		c.err = errReply
		c.fail()
		return
	}
	shift := int64(math.Float64frombits(binary.LittleEndian.Uint64(c.reply)))
	skew := c.skew
	if c.checksClock {
		skew = c.clock.check(c.plannedAt, now, skew, shift)
	}
	for i := range c.entries {
		e := &c.entries[i]
		found, ours := format.Decode(c.reply[8+i*format.Size:][:format.Size])
		if !ours {
			e.Fail(storage.ErrForeignValue)
			continue
		}
		// From the times that the script used, back to our clock.
		e.Op.Now += c.skew + shift - skew
		e.Op.Charged += c.skew - skew
		if e.Op.Ends != 0 {
			e.Op.Ends += c.skew - skew
		}
		if found.End != 0 {
			found.End -= skew
		}
		if storage.State(found).BlockedUntil() != 0 {
			found.Previous -= skew
		}
		e.Apply(storage.State(found))
	}
}

func (c *call) fail() {
	for i := range c.entries {
		if c.sent && !c.refused {
			c.entries[i].Lose(c.err)
		} else {
			c.entries[i].Fail(c.err)
		}
	}
}
