package getset

import (
	"bytes"
	"context"
	"encoding/hex"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"
)

const (
	// textPrefix starts a value that is stored in hexadecimal.
	textPrefix = "rl1:"
	// mostCopies bounds the copies to about a megabyte.
	mostCopies = 10_000
)

// valuesAsText is for drivers such as arangodb, which carry a value as a JSON
// string, and so replace the bytes that are not UTF-8. The first value that is
// read back shows whether the driver does that. If so, we write text from then on.
type valuesAsText struct {
	contextStore
	keepsBytes, needsText atomic.Bool

	mu     sync.Mutex
	copies map[string][]byte // of what was written before we knew
}

func (s *valuesAsText) GetWithContext(ctx context.Context, key string) ([]byte, error) {
	value, err := s.contextStore.GetWithContext(ctx, key)
	if err != nil {
		return nil, err
	}
	if decoded, isText := fromText(value); isText {
		s.needsText.Store(true)
		return decoded, nil
	}
	if damaged(value) {
		s.needsText.Store(true)
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.copies[key], nil // without a copy, the count starts again
	}
	if !s.keepsBytes.Load() && !utf8.Valid(value) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.keepsBytes.Store(true)
		s.copies = nil
	}
	return value, nil
}

func (s *valuesAsText) SetWithContext(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if s.needsText.Load() {
		return s.contextStore.SetWithContext(ctx, key, hex.AppendEncode([]byte(textPrefix), value), ttl)
	}
	err := s.contextStore.SetWithContext(ctx, key, value, ttl)
	if err == nil && !s.keepsBytes.Load() {
		s.keepCopy(key, value)
	}
	return err
}

func (s *valuesAsText) keepCopy(key string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copies == nil {
		s.copies = map[string][]byte{}
	}
	if len(s.copies) < mostCopies {
		s.copies[key] = value
	}
}

func fromText(value []byte) ([]byte, bool) {
	digits, found := bytes.CutPrefix(value, []byte(textPrefix))
	if !found {
		return nil, false
	}
	decoded, err := hex.AppendDecode(nil, digits)
	return decoded, err == nil
}

// damaged reports whether value is one of ours, of either format, with some bytes replaced by U+FFFD.
func damaged(value []byte) bool {
	const formatOneSize = 25
	ours := len(value) > formatOneSize && (value[0] == 1 || value[0] == 2) && value[1] <= 1
	return ours && utf8.Valid(value) && bytes.Contains(value, []byte("\uFFFD"))
}
