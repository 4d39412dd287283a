package limiter

import (
	"log/slog"

	"github.com/limiter/limiter/core"
)

// These types are the same for both Fibers and for standalone.
type (
	// Limit is what a key may use: a window, a bucket, a calendar period or requests in flight.
	// See [core.Limit] for its fields.
	Limit = core.Limit
	// Period is a span of the calendar. See [core.Period].
	Period = core.Period
	// Result is a key's standing with a limiter. See [core.Result] for its fields.
	Result = core.Result
	// Threshold says that a key has reached a share of a calendar limit. See [core.Threshold] for its fields.
	Threshold = core.Threshold
	// Key names a counter outside a request. Make one with [IPKey], [UserKey] and the like. See [core.Key].
	Key = core.Key
	// ID is the types of a user's or an organization's ID. See [core.ID] for the list.
	ID = core.ID
	// Policy says what a limiter does while its store fails. See [core.Policy] for its values.
	Policy = core.Policy
	// Observer is told what limiters do. See [core.Observer] for its methods.
	Observer = core.Observer
	// Decision is one request's, or one TakeKey's, encounter with a limiter. See [core.Decision] for its fields.
	Decision = core.Decision
	// Outcome is what a limiter did with a request. See [core.Outcome] for its values.
	Outcome = core.Outcome
	// KeyHash stands for a key in events. See [core.KeyHash].
	KeyHash = core.KeyHash
	// StorageEvent is news of a limiter's store. See [core.StorageEvent] for its fields.
	StorageEvent = core.StorageEvent
	// StorageEventKind says what happened to a store. See [core.StorageEventKind] for its values.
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
