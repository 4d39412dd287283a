package keyhash

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
)

// The table takes a key's place from the top of its hash, and its shard from the second byte.
func TestNeighbouringAddressesSpreadEvenly(t *testing.T) {
	const keys, mean = 256 * 64, 64
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		h := Hasher{secret: [3]uint64{random.Uint64(), random.Uint64() | 1, random.Uint64() | 1}}
		for _, step := range []uint32{1, 256, 65536} {
			var places, shards [256]int
			key := []byte{'a', 0, 0, 0, 0, 0}
			for i := range uint32(keys) {
				binary.BigEndian.PutUint32(key[2:], 10<<24+i*step)
				hash := h.Private(key)
				places[hash>>56]++
				shards[byte(hash>>8)]++
			}
			if most := max(slices.Max(places[:]), slices.Max(shards[:])); most > 2*mean {
				t.Fatalf("with the secret %x, %d addresses in steps of %d fall together; the mean is %d, want at most twice that", h.secret, most, step, mean)
			}
		}
	}
}
