package keyhash

import (
	"encoding/binary"
	"encoding/hex"
)

// Parse reads what [Hash.String] wrote. The digits that it left out are zeros, which
// changes neither the stored key nor [Hash.Bits].
func Parse(digits string) (h Hash, ok bool) {
	if len(digits) != 16 && len(digits) != recordDigits {
		return h, false
	}
	var sum [16]byte
	_, err := hex.Decode(sum[:], []byte(digits))
	return Hash{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}, err == nil
}
