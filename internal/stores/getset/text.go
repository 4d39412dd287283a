package getset

import (
	"bytes"
	"context"
	"encoding/hex"
	"sync/atomic"
	"time"
	"unicode/utf8"
)

// textPrefix starts a value that is stored in hexadecimal.
const textPrefix = "rl1:"

// valuesAsText is for drivers such as arangodb, which carry a value as a JSON
// string, and so replace the bytes that are not UTF-8. Until we know whether the driver
// does that, we read back what we write. If it does, we write text from then on.
type valuesAsText struct {
	contextStore
	keepsBytes, needsText atomic.Bool
}

func (s *valuesAsText) GetWithContext(ctx context.Context, key string) ([]byte, error) {
	value, err := s.contextStore.GetWithContext(ctx, key)
	if err != nil {
		return nil, err
	}
	if decoded, isText := fromText(value); isText || damaged(value) {
		s.needsText.Store(true)
		return decoded, nil // a damaged count starts again
	}
	if !s.keepsBytes.Load() && !utf8.Valid(value) {
		s.keepsBytes.Store(true)
	}
	return value, nil
}

func (s *valuesAsText) SetWithContext(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if !s.needsText.Load() {
		err := s.contextStore.SetWithContext(ctx, key, value, ttl)
		if err != nil || s.keepsBytes.Load() || !s.readsBackDamaged(ctx, key) {
			return err
		}
	}
	return s.contextStore.SetWithContext(ctx, key, hex.AppendEncode([]byte(textPrefix), value), ttl)
}

func (s *valuesAsText) readsBackDamaged(ctx context.Context, key string) bool {
	_, _ = s.GetWithContext(ctx, key) // after an error, the next write finds out
	return s.needsText.Load()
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
