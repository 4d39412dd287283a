package fleet

import (
	"errors"
	"strings"
	"testing"
)

func TestADocumentThatUnpacksToTooMuchIsDamaged(t *testing.T) {
	document := encode(strings.Repeat("x", largestJSON))
	if text, err := decode[string](document); !errors.Is(err, errDamaged) {
		t.Errorf("%d bytes gave %d and the error %v, want %q", len(document), len(text), err, errDamaged)
	}
}
