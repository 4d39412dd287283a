// Package keyhash turns a key into what a table or a store knows it by. Its
// bytes are part of the stored format.
package keyhash

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// Key is the bytes of a key. Only this module can read or make one.
type Key struct{ bytes string }

// NewKey returns the Key of some bytes.
func NewKey(bytes string) Key { return Key{bytes} }

// Bytes returns what the Key was made of.
func (k Key) Bytes() string { return k.bytes }

// Hash is a key's hash. The private table's has only a first half.
type Hash struct{ hi, lo uint64 }

// Short returns the Hash that stands for a result of [Hasher.Private].
func Short(hash uint64) Hash { return Hash{hi: hash} }

// Sum returns the first half of a SHA-256. The cut rules out length extension.
func Sum(b []byte) Hash {
	sum := sha256.Sum256(b)
	return Hash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

// Bits returns the first half.
func (h Hash) Bits() uint64 { return h.hi }

// Prefix starts every stored key of every format, since users' ACLs name it.
const Prefix = "rl1_"

// RecordPrefix starts the stored key of a record. Hexadecimal digits follow.
const RecordPrefix = Prefix + "rec_"

const recordDigits = 28

// AppendHex appends all 32 digits.
func (h Hash) AppendHex(b []byte) []byte {
	var sum [16]byte
	binary.BigEndian.PutUint64(sum[:], h.hi)
	binary.BigEndian.PutUint64(sum[8:], h.lo)
	return hex.AppendEncode(b, sum[:])
}

// String returns the digits of the stored key, or "" for a request without a key.
func (h Hash) String() string {
	switch {
	case h == Hash{}:
		return ""
	case h.lo == 0:
		return string(h.AppendHex(nil)[:16])
	}
	return string(h.AppendHex(nil)[:recordDigits])
}

// Stored returns the key in a store, after the app's own prefix.
func (h Hash) Stored(prefix string) string {
	var space [72]byte
	key := append(append(space[:0], prefix...), RecordPrefix...)
	return string(h.AppendHex(key)[:len(key)+recordDigits])
}

// PrefixOf returns the app's own prefix, given a stored key of either format.
func PrefixOf(stored string) string {
	return stored[:max(len(stored)-len(RecordPrefix)-recordDigits, 0)]
}

// Beside returns the n'th key that no client has, with the same prefix as stored.
func Beside(stored string, n uint64) string { return Hash{hi: n}.Stored(PrefixOf(stored)) }

// Hasher hashes a key together with its limiter's identity.
type Hasher struct {
	seed   maphash.Seed
	secret [3]uint64
	id     [sha256.Size]byte
}

// NewHasher returns the Hasher of a limiter.
func NewHasher(identity, secret string) Hasher {
	return Hasher{
		seed:   maphash.MakeSeed(),
		secret: [3]uint64{rand.Uint64(), rand.Uint64() | 1, rand.Uint64() | 1},
		id:     ID("record "+identity, secret),
	}
}

// ID returns what a limiter hashes before each key. It is as secret as Config.Secret.
func ID(identity, secret string) [sha256.Size]byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(identity))
	return [sha256.Size]byte(mac.Sum(nil))
}

// addressKeySize is the length of the key of an IPv4 address.
const addressKeySize = 6

// Private is the fast hash of a key, for a table that nobody else sees.
func (h *Hasher) Private(key []byte) uint64 {
	if len(key) != addressKeySize {
		return maphash.Bytes(h.seed, key)
	}
	// For an address this takes a tenth off the time of a request, against maphash.
	word := uint64(binary.BigEndian.Uint16(key))<<32 | uint64(binary.BigEndian.Uint32(key[2:]))
	// After one round, neighbouring addresses would crowd together under some secrets.
	return fold(fold(word^h.secret[0], h.secret[1]), h.secret[2])
}

func fold(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

// Shared is the hash of a key that all instances agree on.
func (h *Hasher) Shared(key []byte) Hash {
	var space [256]byte
	return Sum(append(append(space[:0], h.id[:]...), key...))
}
