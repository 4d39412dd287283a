// Package keyhash turns a key into what a table or a store knows it by. Its
// bytes are part of the stored format.
package keyhash

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
)

// Hash is a key's hash. The private table's has only a first half.
type Hash struct{ hi, lo uint64 }

// Short returns the Hash that stands for a result of [Hasher.Private].
func Short(hash uint64) Hash { return Hash{hi: hash} }

// Bits returns the first half.
func (h Hash) Bits() uint64 { return h.hi }

// String returns the hash in hexadecimal, or "" for a request without a key.
func (h Hash) String() string {
	switch {
	case h == Hash{}:
		return ""
	case h.lo == 0:
		return h.Stored("")[len(Prefix):][:16]
	}
	return h.Stored("")[len(Prefix):]
}

// Prefix starts every stored key, and names the format's version.
const Prefix = "rl1_"

// Stored returns the key in a store.
func (h Hash) Stored(prefix string) string {
	var sum [16]byte
	binary.BigEndian.PutUint64(sum[:], h.hi)
	binary.BigEndian.PutUint64(sum[8:], h.lo)
	var key [len(Prefix) + 32]byte
	hex.Encode(key[copy(key[:], Prefix):], sum[:])
	return prefix + string(key[:])
}

// Hasher hashes a key together with its limiter's identity.
type Hasher struct {
	seed maphash.Seed
	id   [sha256.Size]byte
}

// NewHasher returns the Hasher of a limiter.
func NewHasher(identity string, sliding bool, secret string) Hasher {
	algorithm := "fixed "
	if sliding {
		algorithm = "sliding "
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(algorithm + identity))
	return Hasher{maphash.MakeSeed(), [sha256.Size]byte(mac.Sum(nil))}
}

// Private is the fast hash, for a table that nobody else sees.
func (h *Hasher) Private(key []byte, window int64) uint64 {
	return maphash.Bytes(h.seed, key) ^ uint64(window)*0x9e3779b97f4a7c15
}

// Shared is the first half of SHA-256(id, window, key). The id is as secret as
// Config.Secret, and the cut rules out length extension. With six bytes for the
// window an address fits one block.
func (h *Hasher) Shared(key []byte, window int64, scratch *[]byte) Hash {
	var length [8]byte
	binary.BigEndian.PutUint64(length[:], uint64(window))
	*scratch = append(append(append((*scratch)[:0], h.id[:]...), length[2:]...), key...)
	sum := sha256.Sum256(*scratch)
	return Hash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

// PrefixOf returns what comes before the hash in a stored key.
func PrefixOf(stored string) string { return stored[:max(len(stored)-32, 0)] }
