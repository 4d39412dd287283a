package otel

import (
	"context"
	"errors"
	"io"
	"net"
)

// errorType names the kind of a failed call. There are few, so that error.type stays a small label.
func errorType(err error) string {
	netErr, onNetwork := errors.AsType[net.Error](err) // context.DeadlineExceeded is one too
	switch {
	case onNetwork && netErr.Timeout():
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "canceled"
	case onNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return "connection"
	}
	return "_OTHER"
}
