package otel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/limiter/limiter/internal/stores/batch"
)

func TestErrorTypes(t *testing.T) {
	for err, want := range map[error]string{
		batch.ErrTimeout: "timeout", context.Canceled: "canceled",
		fmt.Errorf("reading: %w", io.EOF): "connection", errors.New("READONLY"): "_OTHER",
	} {
		if got := errorType(err); got != want {
			t.Errorf("%v is %q, want %q", err, got, want)
		}
	}
}
