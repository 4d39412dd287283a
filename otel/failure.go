package otel

import (
	"context"
	"errors"
	"io"
	"net"
)

// failure is a kind of failed call. There are few, so that error.type stays a small label.
type failure uint8

const (
	noFailure failure = iota
	timedOut
	canceled
	disconnected
	otherFailure
	failures
)

var errorTypes = [failures]string{timedOut: "timeout", canceled: "canceled", disconnected: "connection", otherFailure: "_OTHER"}

func failureOf(err error) failure {
	if err == nil {
		return noFailure
	}
	netErr, onNetwork := errors.AsType[net.Error](err) // context.DeadlineExceeded is one too
	switch {
	case onNetwork && netErr.Timeout():
		return timedOut
	case errors.Is(err, context.Canceled):
		return canceled
	case onNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return disconnected
	}
	return otherFailure
}
