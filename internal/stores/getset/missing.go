package getset

import (
	"bytes"
	"context"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
)

// knownMisses is how mockstorage, cloudflarekv, minio and older azureblob say
// that a key is missing. It must not match a missing bucket, table or host.
var knownMisses = regexp.MustCompile(`(?i)\bkey (not found|expired|does not exist)|NoSuchKey|BlobNotFound`)

// missesAsErrors is for drivers whose Get answers a missing key with an error.
// To mistake a failure for that would wipe a count, so it asks for proof.
type missesAsErrors struct {
	contextStore
	answersNil atomic.Bool            // as the Storage interface asks, so its errors are failures
	learned    atomic.Pointer[string] // its wording, less the key
}

func (s *missesAsErrors) GetWithContext(ctx context.Context, key string) ([]byte, error) {
	value, err := s.contextStore.GetWithContext(ctx, key)
	switch {
	case err == nil && len(value) == 0 && !s.answersNil.Load():
		s.answersNil.Store(true)
	case err != nil && s.isMiss(ctx, key, err):
		return nil, nil
	}
	return value, err
}

func (s *missesAsErrors) isMiss(ctx context.Context, key string, err error) bool {
	text := wording(err, key)
	if knownMisses.MatchString(text) {
		return true
	}
	if learned := s.learned.Load(); learned != nil {
		return text == *learned
	}
	if s.answersNil.Load() || batch.Interrupted(err) || ctx.Err() != nil || !s.meansMissing(ctx, key, text) {
		return false
	}
	s.learned.Store(&text)
	return true
}

// meansMissing reports whether a new key gives this error until it is written,
// while another still does afterwards. An outage that ends meanwhile fails that.
func (s *missesAsErrors) meansMissing(ctx context.Context, near, text string) bool {
	gives := func(key string) bool {
		_, err := s.contextStore.GetWithContext(ctx, key)
		return err != nil && wording(err, key) == text
	}
	key, marker := keyhash.Beside(near, rand.Uint64()), []byte("marker")
	if !gives(key) || s.SetWithContext(ctx, key, marker, time.Minute) != nil {
		return false
	}
	value, err := s.contextStore.GetWithContext(ctx, key)
	return err == nil && bytes.Equal(value, marker) && gives(keyhash.Beside(near, rand.Uint64()))
}

func wording(err error, key string) string { return strings.ReplaceAll(err.Error(), key, "") }
