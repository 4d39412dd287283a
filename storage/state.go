package storage

import (
	"encoding/binary"
	"encoding/json"
	"time"
)

// State is what a backend keeps for a key. The zero State is a key never seen.
// To store one, use [State.Bytes] and [StateOf], or encoding/json.
type State struct{ bytes string }

// StateOf returns the State whose Bytes these were. No bytes give the zero State.
func StateOf[Bytes ~string | ~[]byte](bytes Bytes) State { return State{string(bytes)} }

// Bytes returns a copy of s as it is stored: about 60 bytes for each limit in use.
func (s State) Bytes() []byte { return []byte(s.bytes) }

// FormatOne returns the State that had the fields End, Count and Previous in stored format 1.
func FormatOne(end, count, previous int64) State {
	b := []byte{1}
	for _, number := range []int64{end, count, previous} {
		b = binary.BigEndian.AppendUint64(b, uint64(number))
	}
	return StateOf(b)
}

// MarshalJSON writes the Bytes.
func (s State) MarshalJSON() ([]byte, error) { return json.Marshal(s.Bytes()) }

// UnmarshalJSON reads what MarshalJSON wrote, or the three fields of format 1.
func (s *State) UnmarshalJSON(text []byte) error {
	var bytes []byte
	if json.Unmarshal(text, &bytes) == nil {
		*s = StateOf(bytes)
		return nil
	}
	var old struct{ End, Count, Previous int64 }
	err := json.Unmarshal(text, &old)
	*s = FormatOne(old.End, old.Count, old.Previous)
	return err
}

// Expires returns the Unix millisecond from which s, as op left it, may be deleted.
func (s State) Expires(op Op) int64 { return (op.At + s.life(op.At) + 999) / 1000 }

// TTL is [State.Expires] for a store that takes a time to live.
func (s State) TTL(op Op) time.Duration { return ttlOf(s.life(op.At)) }

// TTL is [State.TTL] for a Record.
func (r *Record) TTL(op *Op) time.Duration { return ttlOf(r.Life(op.At)) }

func (s State) life(now int64) int64 {
	var record Record
	if record.Decode(s) == nil {
		return record.Life(now)
	}
	if len(s.bytes) == 25 && s.bytes[0] == 1 { // format 1 does not say how long it lingers
		end := int64(min(binary.BigEndian.Uint64([]byte(s.bytes[1:9])), MaxCount/1000))
		return max(end*1000-now, 0) + 366*day
	}
	return 0
}

// ttlOf gives whole seconds, since drivers cut a TTL to those and expire up to two early.
// It keeps clear of the year 2106, where the memory driver's clock wraps.
func ttlOf(life int64) time.Duration {
	const most = 20 * 365 * day
	return time.Duration((min(life, most)+second-1)/second+2) * time.Second
}
