// Package format is the layout of a stored counter. Every later release must
// be able to read it.
package format

import "encoding/binary"

// A stored value is the format version, then three big-endian 64-bit integers.
const (
	version = 1
	// Size is the length of a stored value.
	Size = 1 + 3*8
	// MaxCount is the largest number that Lua holds exactly.
	MaxCount = 1<<53 - 1
)

// State has the fields of storage.State, and converts to it.
type State struct{ End, Count, Previous int64 }

// Encode returns fresh bytes, since some drivers keep what they are handed.
func Encode(s State) []byte {
	b := make([]byte, Size)
	b[0] = version
	binary.BigEndian.PutUint64(b[1:], uint64(s.End))
	binary.BigEndian.PutUint64(b[9:], uint64(s.Count))
	binary.BigEndian.PutUint64(b[17:], uint64(s.Previous))
	return b
}

// Decode reads a stored value, and reports whether it is one of ours. No bytes
// means that nothing is stored.
func Decode(b []byte) (State, bool) {
	if len(b) == 0 {
		return State{}, true
	}
	if len(b) != Size || b[0] != version {
		return State{}, false
	}
	end, count, previous := binary.BigEndian.Uint64(b[1:]), binary.BigEndian.Uint64(b[9:]), binary.BigEndian.Uint64(b[17:])
	if end|count|previous > MaxCount {
		return State{}, false
	}
	return State{End: int64(end), Count: int64(count), Previous: int64(previous)}, true
}
