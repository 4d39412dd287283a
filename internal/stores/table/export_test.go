package table

import (
	"context"
	"crypto/sha256"
	"encoding/binary"

	"github.com/limiter/limiter/storage"
)

// Counter makes a Table a storage.Counter, for the conformance suite.
type Counter struct{ *Table }

func (t Counter) Apply(_ context.Context, key string, op storage.Op) (storage.Result, error) {
	sum := sha256.Sum256([]byte(key))
	res := storage.Result{Usages: make([]storage.Usage, len(op.Limits))} // the shortcuts need them
	if t.shared == nil {
		t.Answer(binary.BigEndian.Uint64(sum[:]), &op, new(storage.Record), &res)
		return res, nil
	}
	err := t.Table.Apply(binary.BigEndian.Uint64(sum[:]), &op, new(storage.Record), &res)
	return res, err
}
