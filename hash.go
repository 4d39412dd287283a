package limiter

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash/maphash"
)

// KeyHash stands for a key in events. With a Storage or Counter it is the hash
// in the stored key. For the private table it is seeded afresh at each start.
type KeyHash struct{ hi, lo uint64 }

// String returns the hash in hexadecimal, or "" for a request without a key.
func (h KeyHash) String() string {
	switch {
	case h == KeyHash{}:
		return ""
	case h.lo == 0:
		return h.stored()[len(storedPrefix):][:16]
	}
	return h.stored()[len(storedPrefix):]
}

// storedPrefix starts every stored key, and names the format's version.
const storedPrefix = "rl1_"

func (h KeyHash) stored() string {
	var sum [16]byte
	binary.BigEndian.PutUint64(sum[:], h.hi)
	binary.BigEndian.PutUint64(sum[8:], h.lo)
	var key [len(storedPrefix) + 32]byte
	hex.Encode(key[copy(key[:], storedPrefix):], sum[:])
	return string(key[:])
}

// hasher hashes a key together with its limiter's identity.
type hasher struct {
	seed maphash.Seed
	id   [sha256.Size]byte
}

func newHasher(identity string, sliding bool, secret string) hasher {
	algorithm := "fixed "
	if sliding {
		algorithm = "sliding "
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(algorithm + identity))
	return hasher{maphash.MakeSeed(), [sha256.Size]byte(mac.Sum(nil))}
}

// private is the fast hash, for a table that nobody else sees.
func (h *hasher) private(key []byte, window int64) uint64 {
	return maphash.Bytes(h.seed, key) ^ uint64(window)*0x9e3779b97f4a7c15
}

// shared is the first half of SHA-256(id, window, key). The id is as secret as
// Config.Secret, and the cut rules out length extension. With six bytes for the
// window an address fits one block.
func (h *hasher) shared(key []byte, window int64, scratch *[]byte) KeyHash {
	var length [8]byte
	binary.BigEndian.PutUint64(length[:], uint64(window))
	*scratch = append(append(append((*scratch)[:0], h.id[:]...), length[2:]...), key...)
	sum := sha256.Sum256(*scratch)
	return KeyHash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}
