package limiter

import (
	"log/slog"

	"github.com/limiter/limiter/core"
)

// These types are the same for Fiber v2 and v3. Package core documents their fields.
type (
	// Limit is what a key may use: a window, a bucket, a calendar period or requests in flight.
	Limit = core.Limit
	// Period is a span of the calendar.
	Period = core.Period
	// Result is a key's standing with a limiter.
	Result = core.Result
	// Threshold says that a key has reached a share of a calendar limit.
	Threshold = core.Threshold
	// Key names a counter outside a request. See [IPKey], [UserKey] and the like.
	Key = core.Key
	// ID is the types of a user's or an organization's ID.
	ID = core.ID
	// Policy says what a limiter does while its store fails.
	Policy = core.Policy
	// Observer is told what limiters do.
	Observer = core.Observer
	// Decision is one request's, or one TakeKey's, encounter with a limiter.
	Decision = core.Decision
	// Outcome is what a limiter did with a request.
	Outcome = core.Outcome
	// KeyHash stands for a key in events.
	KeyHash = core.KeyHash
	// StorageEvent is news of a limiter's store.
	StorageEvent = core.StorageEvent
	// StorageEventKind says what happened to a store.
	StorageEventKind = core.StorageEventKind
)

// ErrNoKey is the error for the zero [Key].
var ErrNoKey = core.ErrNoKey

// The values of Limit.Period.
const (
	Day   = core.Day
	Week  = core.Week // from Monday
	Month = core.Month
	Year  = core.Year
)

// The values of Config.OnStorageError.
const (
	FailLocal  = core.FailLocal  // count in this process
	FailOpen   = core.FailOpen   // admit
	FailClosed = core.FailClosed // answer 503
)

// The values of Decision.Outcome.
const (
	Admitted    = core.Admitted
	Refused     = core.Refused
	WouldRefuse = core.WouldRefuse
	NoKey       = core.NoKey
	Unavailable = core.Unavailable
)

// The values of StorageEvent.Kind.
const (
	StorageFailed    = core.StorageFailed
	StorageDown      = core.StorageDown
	StorageRecovered = core.StorageRecovered
)

// Observers combines observers, which are called in order. Nil ones are left out.
func Observers(observers ...Observer) Observer { return core.Observers(observers...) }

// LogRefusals returns an Observer that logs refusals to logger, or to slog's
// default if that is nil. See [core.LogRefusals].
func LogRefusals(logger *slog.Logger) Observer { return core.LogRefusals(logger) }
