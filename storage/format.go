package storage

import (
	"encoding/binary"
	"math"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/text"
)

// Stored format 2, as docs/storage.md describes it. Every later release must be able to read it.
const (
	version = 2
	// The sizes of a head, and of a count without its description.
	headSize, countSize = 1 + 5*8, 4 + 2 + 5*8 + 2 + 1
	// longestName is how much of a limit's Name its description has.
	longestName = 32
)

// Encode returns r as a State: the zero one if r is empty.
func (r *Record) Encode() State {
	if len(r.Counts) == 0 && !r.hasHead() {
		return State{}
	}
	return State{text.String(r.Bytes())}
}

// Bytes returns r as it is stored. They are fresh, since some drivers keep what they
// are handed, and never empty, since most would then store nothing.
func (r *Record) Bytes() []byte {
	b := append(make([]byte, 0, 8+64*len(r.Counts)), version, flag(r.hasHead()))
	if r.hasHead() {
		b = append(b, flag(r.Offending))
		b = appendNumbers(b, float64(r.BlockedUntil), float64(r.LockedUntil), float64(r.Lockouts), float64(r.blocksSealed), float64(r.countsSealed))
	}
	for i := range r.Counts {
		c := &r.Counts[i]
		b = append(binary.LittleEndian.AppendUint32(b, c.ID), byte(c.Algorithm), flag(c.adopted))
		b = appendNumbers(b, float64(c.Time), float64(c.Span), c.Used, *c.Other(), float64(c.Granted))
		b = binary.LittleEndian.AppendUint16(b, uint16(c.Reported))
		if c.limit != nil {
			b = c.limit.AppendDescription(b)
		} else {
			b = append(append(b, byte(len(c.description))), c.description...)
		}
	}
	return b
}

// Other returns the number whose meaning depends on c's algorithm: the previous window's
// count, the tokens given back to a bucket, or a calendar's anchor.
func (c *Count) Other() *float64 {
	switch c.Algorithm {
	case Bucket:
		return &c.returned
	case Calendar:
		return &c.anchor
	}
	return &c.previous
}

// AppendDescription appends what a stored count says of its limit, after its length.
func (l *Limit) AppendDescription(b []byte) []byte {
	start := len(b)
	b = append(b, 0)
	for _, number := range [...]int64{l.Max, l.Window, l.Burst, int64(l.Period), l.Anchor, int64(flag(l.Soft))} {
		b = binary.AppendUvarint(b, uint64(number))
	}
	b = append(b, l.Name[:min(len(l.Name), longestName)]...)
	b[start] = byte(len(b) - start - 1)
	return b
}

// Limit returns the limit that last wrote c, without its Zone. A count from the
// in-process table does not say.
func (c *Count) Limit() (l Limit, known bool) {
	rest := []byte(c.description)
	var numbers [6]int64
	for i := range numbers {
		number, size := binary.Uvarint(rest)
		if size <= 0 || number > math.MaxInt64 {
			return l, false
		}
		numbers[i], rest = int64(number), rest[size:]
	}
	l = Limit{ID: c.ID, Algorithm: c.Algorithm, Max: numbers[0], Window: numbers[1], Burst: numbers[2], Period: core.Period(numbers[3])}
	l.Anchor, l.Soft, l.Name = numbers[4], numbers[5] == 1, string(rest)
	return l, l.Window > 0 && l.Window <= longest && (l.Max > 0 || l.Algorithm != Bucket)
}

// Decode makes r the record in s. After [ErrForeignValue], r is empty.
func (r *Record) Decode(s State) error {
	r.Clear()
	if s.bytes != "" && !r.decode(s.bytes) {
		r.Clear()
		return ErrForeignValue
	}
	return nil
}

func (r *Record) decode(b string) (ours bool) {
	if len(b) < 2 || b[0] != version || b[1] > 1 || b[1] == 1 && len(b) < 2+headSize {
		return false
	}
	if b[1] == 1 {
		var n [5]float64
		if !readNumbers(n[:], b[3:]) {
			return false
		}
		r.Penalty = Penalty{int64(n[0]), int64(n[1]), int64(n[2]), b[2] == 1}
		r.blocksSealed, r.countsSealed = int64(n[3]), int64(n[4])
		b = b[headSize:]
	}
	for b = b[2:]; b != ""; {
		var n [5]float64
		if len(b) < countSize || Algorithm(b[4]) > Bucket || !readNumbers(n[:], b[6:]) {
			return false
		}
		end := countSize + int(b[countSize-1])
		if len(b) < end {
			return false
		}
		c := Count{ID: binary.LittleEndian.Uint32(text.Bytes(b)), Algorithm: Algorithm(b[4]), adopted: b[5] == 1, description: b[countSize:end]}
		c.Time, c.Span, c.Used, *c.Other(), c.Granted = int64(n[0]), int64(n[1]), n[2], n[3], int64(n[4])
		c.Reported = int64(binary.LittleEndian.Uint16(text.Bytes(b[countSize-3:])))
		r.Counts, b = append(r.Counts, c), b[end:]
	}
	return true
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func appendNumbers(b []byte, numbers ...float64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(n))
	}
	return b
}

// readNumbers reports whether all of them are in range.
func readNumbers(numbers []float64, b string) bool {
	for i := range numbers {
		n := math.Float64frombits(binary.LittleEndian.Uint64(text.Bytes(b[8*i:])))
		if math.IsNaN(n) || n < 0 || n > MaxCount {
			return false
		}
		numbers[i] = n
	}
	return true
}
