package counting

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/storage"
)

// Options is the part of a Config that is not about HTTP. The public packages document the fields.
type Options struct {
	Max        int
	Expiration time.Duration
	Window     string
	Limits     []core.Limit
	Lockout    []time.Duration
	LimitEnv   string
	Sliding    bool
	Name       string

	Thresholds  []int
	OnThreshold func(core.Threshold)

	RetryAfter time.Duration
	DryRun     bool
	Observer   core.Observer

	Storage        getset.Store
	Counter        storage.Counter
	Secret         []byte
	KeyPrefix      string
	MaxKeys        int
	OnStorageError core.Policy
	StorageTimeout time.Duration
	Prepay         bool

	// The rest come from the front end.
	Log        *report.Log
	Prefork    bool // this process is a Prefork child
	Chooses    bool // a callback chooses the limits
	Refunds    bool // requests are given back by their outcome
	OneCounter bool // all lengths of window share a count
}

// Invalid returns the error for a field of a Config.
func Invalid(field, value, fix string) error {
	return fmt.Errorf("limiter: Config.%s is %s: %s", field, value, fix)
}

func (o *Options) name() string {
	return cmp.Or(strings.TrimSpace(o.Name), strings.TrimSpace(o.LimitEnv))
}

// RequireName is the check for a limiter that is used outside HTTP.
func (o *Options) RequireName() error {
	if o.name() == "" {
		return Invalid("Name", `""`, "this limiter needs a Name or a LimitEnv to identify its counters")
	}
	return nil
}

var keyPrefix = regexp.MustCompile(`^[\w:./-]{0,28}$`)

func (o *Options) check() error {
	switch {
	case o.Max < 0:
		return Invalid("Max", fmt.Sprint(o.Max), "give the number of requests in a window, or 0 for the default of 5")
	case o.Max > 0 && len(o.Limits) > 0:
		return Invalid("Limits", "set together with Max", "put that limit in the list")
	case slices.ContainsFunc(o.Lockout, func(d time.Duration) bool { return !limits.ValidWindow(d) }):
		return Invalid("Lockout", fmt.Sprint(o.Lockout), "give durations from a millisecond to 100 years, such as 5*time.Minute")
	case o.MaxKeys < 0:
		return Invalid("MaxKeys", fmt.Sprint(o.MaxKeys), "give a positive bound, or 0 for the default")
	case o.RetryAfter != 0 && o.RetryAfter < time.Millisecond:
		return Invalid("RetryAfter", o.RetryAfter.String(), "give a duration such as 30*time.Second, or 0 for the true wait")
	case o.StorageTimeout != 0 && o.StorageTimeout < time.Millisecond:
		return Invalid("StorageTimeout", o.StorageTimeout.String(), "give a duration such as 100*time.Millisecond, or 0 for the default")
	case o.OnStorageError > core.FailClosed:
		return Invalid("OnStorageError", fmt.Sprint(o.OnStorageError), "use FailLocal, FailOpen or FailClosed")
	case !keyPrefix.MatchString(strings.TrimSpace(o.KeyPrefix)):
		return Invalid("KeyPrefix", fmt.Sprintf("%q", o.KeyPrefix), `give at most 28 letters, digits or any of _ - : . /, such as "shop:"`)
	case o.Storage != nil && o.Counter != nil:
		return Invalid("Counter", "set together with Storage", "keep one of them")
	case holdsNil(reflect.ValueOf(o.Storage)):
		return Invalid("Storage", fmt.Sprintf("a nil %T", o.Storage), "open the store first, or leave the field out")
	case holdsNil(reflect.ValueOf(o.Counter)):
		return Invalid("Counter", fmt.Sprintf("a nil %T", o.Counter), "make the Counter first, or leave the field out")
	}
	return nil
}

// OnlyIncrements reports whether the backend is an IncrementFunc.
func (o *Options) OnlyIncrements() bool {
	_, increments := o.Counter.(storage.IncrementFunc)
	return increments
}

func (o *Options) checkIncrements(plan *limits.Plan) error {
	plain := plan == nil || len(plan.Defaults) == 0 || len(plan.Defaults) == 1 && plan.Defaults[0].Algorithm <= storage.Calendar
	if o.OnlyIncrements() && (!plain || o.Sliding || len(o.Lockout) > 0 || len(o.Thresholds) > 0 || o.Prepay) {
		return Invalid("Counter", "an IncrementFunc", "implement storage.Counter to use SlidingWindow, several limits, a bucket, Prepay, InFlight, Lockout or Thresholds")
	}
	return nil
}

func (o *Options) givesAllLimits() bool { return !o.Chooses && (len(o.Limits) > 0 || o.Max > 0) }

// onlyHas reports whether the Config gives all the limits, and each is of a kind.
func (o *Options) onlyHas(plan *limits.Plan, kind func(storage.Limit) bool) bool {
	other := func(limit storage.Limit) bool { return !kind(limit) }
	return plan != nil && o.givesAllLimits() && !slices.ContainsFunc(plan.Defaults, other)
}

func (o *Options) checkLockout(plan *limits.Plan) error {
	if len(o.Lockout) > 0 && o.onlyHas(plan, func(limit storage.Limit) bool { return limit.Soft }) {
		return Invalid("Lockout", "set, but a Soft limit never refuses", "add a limit that is not Soft, or leave Lockout out")
	}
	return nil
}

func holdsNil(v reflect.Value) bool {
	return (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// plan settles the limit.
func (o *Options) plan() (*limits.Plan, error) {
	window, err := o.window()
	if err != nil {
		return nil, err
	}
	name := strings.TrimSpace(o.LimitEnv)
	if strings.Contains(name, "=") {
		return nil, Invalid("LimitEnv", fmt.Sprintf("%q", o.LimitEnv), "give the variable's name alone")
	}
	newPlan := func() *limits.Plan {
		return &limits.Plan{Window: window, Sliding: o.Sliding, OneCounter: o.OneCounter, Log: o.Log}
	}
	plan, given := newPlan(), o.Limits
	unset := len(given) == 0 && o.Max <= 0
	if len(given) == 0 && (!unset || !o.Chooses) {
		given = []core.Limit{{Max: cmp.Or(max(o.Max, 0), limits.DefaultMax)}}
	}
	if err := plan.SetDefaults(given); err != nil {
		return nil, Invalid("Limits", "invalid", err.Error())
	}

	value := strings.TrimSpace(os.Getenv(name))
	switch clean := limits.Clean(value); {
	case strings.EqualFold(clean, "off"):
		plan.Off = true
	case clean != "":
		given, err = limits.ParseLimits(value)
		if err == nil {
			window = cmp.Or(given[0].Window, window)
			plan = newPlan()
			plan.Overrides = o.Chooses
			err = plan.SetDefaults(given)
		}
		if err != nil {
			return nil, Invalid("LimitEnv", fmt.Sprintf("%s, whose value is %q", name, value), err.Error())
		}
	case unset && !o.Chooses && name != "":
		o.Log.Warn("%s is not set, so this limit is off. Set it to a limit such as 60/10s, or to off", name)
		plan.Off = true
	}
	return plan, nil
}

func (o *Options) window() (time.Duration, error) {
	switch {
	case o.Window != "" && o.Expiration != 0:
		return 0, Invalid("Window", fmt.Sprintf("%q while Expiration is %v", o.Window, o.Expiration), "keep one of them")
	case o.Window == "" && o.Expiration == 0:
		return time.Minute, nil
	case o.Window == "" && !limits.ValidWindow(o.Expiration):
		return 0, Invalid("Expiration", o.Expiration.String(), "give a duration from a millisecond to 100 years, such as 60*time.Second")
	case o.Window == "":
		return o.Expiration, nil
	}
	window, err := limits.ParseWindow(o.Window)
	if err != nil {
		return 0, Invalid("Window", fmt.Sprintf("%q", o.Window), err.Error())
	}
	if limits.LooksLikeSeconds(o.Window) {
		o.Log.Warn(`Config.Window is %q, which is %v: a bare number is milliseconds. If you mean seconds, write "%ss"`, o.Window, window, limits.Clean(o.Window))
	}
	return window, nil
}

// ParseWindow is the front ends' function of that name.
func ParseWindow(text string) (time.Duration, error) {
	window, err := limits.ParseWindow(text)
	if err != nil {
		return 0, fmt.Errorf("limiter: window %q: %w", text, err)
	}
	return window, nil
}
