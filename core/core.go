// Package core has the types that the limiter's front ends for Fiber v2 and v3
// share. Both have an alias for each, so only code that serves both, such as an
// Observer in a library, needs this import.
package core

import (
	"errors"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
)

// Limit is a number of requests in a window. A Max of 0 or less refuses every
// request, and a zero Window means the Config's.
type Limit struct {
	Max    int
	Window time.Duration
}

// Result is a key's standing with a limiter. Where no limit applies, Limit and
// Remaining are math.MaxInt.
type Result struct {
	// Allowed says that the request was admitted, or for a peek that one would be.
	Allowed   bool
	Limit     int
	Remaining int
	Window    time.Duration
	// Reset is the time until the window ends, or for a refusal the true wait.
	Reset time.Duration
	// RetryAfter is, if not Allowed, the wait to report: Config.RetryAfter, else Reset.
	RetryAfter time.Duration
	// Degraded says that the store failed, and OnStorageError decided.
	Degraded bool
}

// Policy says what a limiter does while its store fails.
type Policy uint8

const (
	// FailLocal counts in this process, going on from the store's last count.
	FailLocal Policy = iota
	// FailOpen admits every request.
	FailOpen
	// FailClosed answers 503, with the code RATE_LIMIT_UNAVAILABLE.
	FailClosed
)

// KeyHash stands for a key in events. With a Storage or Counter it is the hash
// in the stored key. For the private table it is seeded afresh at each start.
type KeyHash keyhash.Hash

// String returns the hash in hexadecimal, or "" for a request without a key.
func (h KeyHash) String() string { return keyhash.Hash(h).String() }

// Key names a counter outside a request. Each front end has a constructor for
// each kind, such as UserKey, which reaches the same counter as the matching key
// function. It gives the zero Key where that function would find no key.
type Key keyhash.Key

// ErrNoKey is the error for the zero [Key].
var ErrNoKey = errors.New("limiter: the Key is empty")

// ID is the types of a user's or an organization's ID. For a fmt.Stringer pass
// its String.
type ID interface {
	~string | ~[]byte | ~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}
