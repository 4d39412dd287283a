package legacy

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/storage"
)

// Namer makes one limiter's keys of format 1, which had a key for each limit.
type Namer struct{ id [sha256.Size]byte }

// NewNamer returns the Namer of a limiter.
func NewNamer(identity, secret string, sliding bool) *Namer {
	if sliding {
		return &Namer{keyhash.ID("sliding "+identity, secret)}
	}
	return &Namer{keyhash.ID("fixed "+identity, secret)}
}

// Stored returns the key in a store, after the app's own prefix.
func Stored(hash keyhash.Hash, prefix string) string {
	return string(hash.AppendHex([]byte(prefix + keyhash.Prefix)))
}

// Hash returns the hash of a key's count under limit.
func (n *Namer) Hash(key []byte, limit *storage.Limit) keyhash.Hash {
	length := limit.Window / 1000
	switch {
	case limit.AnyLength:
		length = 0
	case limit.Algorithm == storage.Calendar:
		length = int64(limit.Period)
	}
	return n.hash(key, letterOf(limit), limit.Name, length)
}

// guard returns the hash under which most limiters kept a key's block and its lockouts.
func (n *Namer) guard(key []byte) keyhash.Hash { return n.hash(key, 'g', "", 0) }

// letterOf returns 0 for a window that is known by its length.
func letterOf(limit *storage.Limit) byte {
	switch {
	case limit.Algorithm == storage.Bucket:
		return 'b'
	case limit.Algorithm == storage.Calendar:
		return 'c'
	case limit.Algorithm == storage.InFlight:
		return 'f'
	case limit.Name != "":
		return 'n'
	case limit.AnyLength:
		return 'v'
	}
	return 0
}

func (n *Namer) hash(key []byte, letter byte, name string, length int64) keyhash.Hash {
	b := append(make([]byte, 0, 128), n.id[:]...)
	if letter != 0 {
		b = append(appendLength(b, 0), letter)
		b = append(appendLength(b, int64(len(name))), name...)
	}
	return keyhash.Sum(append(appendLength(b, length), key...))
}

func appendLength(b []byte, length int64) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(b, uint16(length>>32)), uint32(length))
}
