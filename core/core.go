// Package core has the types that the middleware for Fiber v2, the one for v3 and
// package standalone share, and documents their fields. Each of those has an alias for
// every type here, so only code that serves several, such as an Observer in a library,
// needs this import.
package core

import (
	"errors"
	"time"

	"github.com/limiter/limiter/internal/keyhash"
)

// Limit is what a key may use. Max and Window alone are a window under the
// Config's algorithm. Burst, Period or InFlight makes it another kind.
type Limit struct {
	// Max is the number of requests, or of whatever Cost counts. From a callback,
	// 0 or less refuses every request, unless the limit is Soft.
	Max int
	// Window is the time that Max is for. Default: the Config's.
	Window time.Duration

	// Burst makes this a token bucket. It holds Burst, starts full, and refills
	// smoothly at Max for each Window.
	Burst int

	// Period makes this Max for each day, week, month or year on the calendar, in
	// place of a Window.
	Period Period
	// Zone is the calendar's time zone. Default: UTC.
	Zone *time.Location
	// Anchor makes each Period start from this moment, such as a billing date, and not
	// from midnight on its first day. A month starts on the Anchor's day and time in
	// Zone, or on the last day of a month that is too short. A changed Anchor applies
	// from the key's next request, and keeps the running count.
	Anchor time.Time

	// Soft makes a window or a period count past Max, and never refuse. It is for plans that allow overage.
	Soft bool

	// InFlight makes this Max requests at once. A slot is held while the handler runs,
	// and after that only while a streamed body is being written or an upgraded
	// connection is open. If an instance dies, its slots are free within two Windows.
	InFlight bool

	// Name labels the limit in results, events and IETF headers. It also identifies
	// the counter in place of the window's length, so a running window keeps its
	// end when the length changes.
	Name string
}

// Period is a span of the calendar.
type Period uint8

// The periods. A week starts on Monday.
const (
	Day Period = iota + 1
	Week
	Month
	Year
)

// Result is a key's standing under a limit. Where a key has several, it is the
// one that refuses for longest, else the one with least remaining. Where no limit
// applies, Limit and Remaining are math.MaxInt.
type Result struct {
	// Allowed says that the request was admitted, or for a peek that one would be.
	Allowed bool
	// Limiter is the limiter's name. Name is the Limit's Name, else the limiter's.
	Limiter, Name string
	// Limit is Max plus Granted, or a bucket's Burst.
	Limit int
	// Granted is what Grant has added for this window or period.
	Granted int
	// Used is what the key has used, whether or not it is blocked. It can be above Limit.
	Used int
	// Remaining is what the key can use now. It is 0 while the key is blocked.
	Remaining int
	// Window is the window's or the period's length. For a bucket it is the time to
	// fill from empty, and for requests in flight it is 0.
	Window time.Duration
	// Reset is the time until the window ends or the bucket is full. For a refusal
	// it is the true wait, which can be a block's.
	Reset time.Duration
	// RetryAfter is, if not Allowed, the wait to report: Config.RetryAfter, else Reset.
	RetryAfter time.Duration
	// Blocked says that the key is refused because of Block or a lockout.
	Blocked bool
	// TooLarge says that the cost is above the whole Limit, so that no wait will help.
	TooLarge bool
	// Degraded says that the store failed, and OnStorageError decided. The figures
	// are then not the store's.
	Degraded bool
}

// Threshold says that a key has reached a share of a calendar limit.
type Threshold struct {
	// Percent is one of Config.Thresholds.
	Percent int
	// Result is the key's standing under that limit, just afterwards.
	Result
	// Key reaches the counter, as for a Grant.
	Key Key
	// Value is what was counted by, such as a user's ID. The parts of a joined key have spaces between them.
	Value string
}

// Policy says what a limiter does while its store fails.
type Policy uint8

const (
	// FailLocal counts in this process, going on from the store's last count.
	FailLocal Policy = iota
	// FailOpen admits every request.
	FailOpen
	// FailClosed answers 503, with the code RATE_LIMIT_UNAVAILABLE. Outside HTTP it returns an error.
	FailClosed
)

// What is inside a Key and a KeyHash is not for users.
type (
	opaqueKey  = keyhash.Key
	opaqueHash = keyhash.Hash
)

// KeyHash stands for a key in events. With a Storage or Counter it is the end
// of the stored key. For the private table it is seeded afresh at each start.
type KeyHash opaqueHash

// String returns the hash in hexadecimal, or "" for a request without a key.
func (h KeyHash) String() string { return keyhash.Hash(h).String() }

// Key names a counter outside a request. Each front end has a constructor for
// each kind, such as UserKey, which reaches the same counter as the matching key
// function. It gives the zero Key where that function would find no key.
type Key opaqueKey

// ErrNoKey is the error for the zero [Key].
var ErrNoKey = errors.New("limiter: the Key is empty")

// ID is the types of a user's or an organization's ID. For a fmt.Stringer pass
// its String.
type ID interface {
	~string | ~[]byte | ~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}
