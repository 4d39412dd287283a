package table

import (
	"context"
	"crypto/sha256"
	"encoding/binary"

	"github.com/limiter/limiter/storage"
)

// Apply makes a Table a storage.Counter, for the conformance suite.
func (t *Table) Apply(_ context.Context, key string, op storage.Op) (storage.Result, error) {
	sum := sha256.Sum256([]byte(key))
	var res storage.Result
	err := t.Count(binary.BigEndian.Uint64(sum[:]), &op, &res)
	return res, err
}
