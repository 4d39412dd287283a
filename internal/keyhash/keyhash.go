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

// Bits returns the first half.
func (h Hash) Bits() uint64 { return h.hi }

// String returns the hash in hexadecimal, or "" for a request without a key.
func (h Hash) String() string {
	digits := h.Stored("")[len(Prefix):]
	switch {
	case h == Hash{}:
		return ""
	case h.lo == 0:
		return digits[:16]
	}
	return digits
}

// Prefix starts every stored key, and names the format's version.
const Prefix = "rl1_"

// Stored returns the key in a store, after the app's own prefix.
func (h Hash) Stored(prefix string) string {
	var sum [16]byte
	binary.BigEndian.PutUint64(sum[:], h.hi)
	binary.BigEndian.PutUint64(sum[8:], h.lo)
	var key [64]byte
	return string(hex.AppendEncode(append(append(key[:0], prefix...), Prefix...), sum[:]))
}

// PrefixOf returns what comes before the hash in a stored key.
func PrefixOf(stored string) string { return stored[:max(len(stored)-32, 0)] }

// Counter tells one limit's counts from those of the same limiter's other limits.
type Counter struct {
	Kind   byte // 0 for a window that is known by its length
	Length int64
	Name   string
}

var nameSeed = maphash.MakeSeed()

// Salt sets the counter's private hashes apart from those of other counters.
func (c Counter) Salt() uint64 {
	salt := uint64(c.Length<<8|int64(c.Kind)) * 0x9e3779b97f4a7c15
	if c.Name != "" {
		salt += maphash.String(nameSeed, c.Name)
	}
	return salt
}

// Hasher hashes a key together with its limiter's identity.
type Hasher struct {
	seed   maphash.Seed
	secret [3]uint64
	id     [sha256.Size]byte
}

// NewHasher returns the Hasher of a limiter.
func NewHasher(identity string, sliding bool, secret string) Hasher {
	algorithm := "fixed "
	if sliding {
		algorithm = "sliding "
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(algorithm + identity))
	return Hasher{
		seed:   maphash.MakeSeed(),
		secret: [3]uint64{rand.Uint64(), rand.Uint64() | 1, rand.Uint64() | 1},
		id:     [sha256.Size]byte(mac.Sum(nil)),
	}
}

// addressKeySize is the length of the key of an IPv4 address.
const addressKeySize = 6

// Private is the fast hash of a key, for a table that nobody else sees. Each of
// the key's counters adds its [Counter.Salt].
func (h *Hasher) Private(key []byte) uint64 {
	if len(key) != addressKeySize {
		return maphash.Bytes(h.seed, key)
	}
	word := uint64(binary.BigEndian.Uint16(key))<<32 | uint64(binary.BigEndian.Uint32(key[2:]))
	// After one round, neighbouring addresses would crowd together under some secrets.
	return fold(fold(word^h.secret[0], h.secret[1]), h.secret[2])
}

func fold(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

// Shared is the first half of SHA-256(id, counter, key). The id is as secret as
// Config.Secret, and the cut rules out length extension. With six bytes for the
// length an address fits one block. Other kinds follow a length of 0, which no window has.
func (h *Hasher) Shared(key []byte, counter *Counter, scratch *[]byte) Hash {
	b := append((*scratch)[:0], h.id[:]...)
	if counter.Kind != 0 {
		b = append(appendLength(b, 0), counter.Kind)
		b = append(appendLength(b, int64(len(counter.Name))), counter.Name...)
	}
	*scratch = append(appendLength(b, counter.Length), key...)
	sum := sha256.Sum256(*scratch)
	return Hash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

func appendLength(b []byte, length int64) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(b, uint16(length>>32)), uint32(length))
}
