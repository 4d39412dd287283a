package storage

import (
	"encoding/binary"
	"errors"
)

// A stored value is the format version, then End, Count and Previous as
// big-endian 64-bit integers. Every later release must be able to read it.
const (
	valueVersion = 1
	valueSize    = 1 + 3*8
)

// ErrForeignValue means that a store holds something else under a counter's
// key. The store itself is working, and [Reset] clears the key.
var ErrForeignValue = errors.New("the stored value is not a counter of format version 1")

// encode returns fresh bytes, since some drivers keep what they are handed.
func encode(s State) []byte {
	b := make([]byte, valueSize)
	b[0] = valueVersion
	binary.BigEndian.PutUint64(b[1:], uint64(s.End))
	binary.BigEndian.PutUint64(b[9:], uint64(s.Count))
	binary.BigEndian.PutUint64(b[17:], uint64(s.Previous))
	return b
}

// decode reads a stored value, of which no bytes means none is stored.
func decode(b []byte) (State, error) {
	if len(b) == 0 {
		return State{}, nil
	}
	if len(b) != valueSize || b[0] != valueVersion {
		return State{}, ErrForeignValue
	}
	end, count, previous := binary.BigEndian.Uint64(b[1:]), binary.BigEndian.Uint64(b[9:]), binary.BigEndian.Uint64(b[17:])
	if end|count|previous > maxCount {
		return State{}, ErrForeignValue
	}
	return State{End: int64(end), Count: int64(count), Previous: int64(previous)}, nil
}
