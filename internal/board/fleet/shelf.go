package fleet

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"
)

// Shelf holds documents that several processes read and write.
type Shelf interface {
	// Read returns a document for each name. One that is missing is empty.
	Read(names ...string) ([][]byte, error)
	Write(name string, document []byte, life time.Duration) error
	// Update changes a document while no other process can.
	Update(name string, change func(old []byte) (document []byte, life time.Duration)) error
}

const (
	// largest is the most that the Redis script reads. MySQL's BLOB holds little more.
	largest = 60_000
	// largestJSON bounds what a damaged document can make us allocate.
	largestJSON = 4 << 20
)

// compressors are kept because each takes a megabyte.
var compressors = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}

// encode returns a document as text, since some drivers cannot carry bytes.
func encode(value any) []byte {
	var packed bytes.Buffer
	w := compressors.Get().(*zlib.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	_ = json.NewEncoder(w).Encode(value) // plain data, into memory
	_ = w.Close()
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes())
}

var errDamaged = errors.New("the store holds something that this release cannot read")

// decode returns the zero T for a document that is missing or damaged.
func decode[T any](document []byte) (value T, err error) {
	if len(document) == 0 {
		return value, nil
	}
	r, err := zlib.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(document)))
	if err != nil {
		return value, errDamaged
	}
	var found *T
	text, err := io.ReadAll(io.LimitReader(r, largestJSON))
	if err != nil || json.Unmarshal(text, &found) != nil || found == nil {
		return value, errDamaged
	}
	return *found, nil
}

func readOne[T any](shelf Shelf, name string) (value T, err error) {
	documents, err := shelf.Read(name)
	if err != nil {
		return value, err
	}
	return decode[T](documents[0])
}
