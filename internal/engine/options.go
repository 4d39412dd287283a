package limiter

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/storage"
)

// settings is a checked Config with its defaults filled in. Of the Config's
// slices it keeps only what it has made from them.
type settings struct {
	cfg Config // not embedded, or Limiter would export its fields
	scope
	off     bool
	sliding bool
	refunds bool
	secret  string
	body    string // a refusal, up to the number of seconds
}

var keyPrefix = regexp.MustCompile(`^[\w:./-]{0,28}$`)

func invalid(field, value, mend string) error {
	return fmt.Errorf("limiter: Config.%s is %s: %s", field, value, mend)
}

func (c *Config) name() string {
	return cmp.Or(strings.TrimSpace(c.Name), strings.TrimSpace(c.LimitEnv))
}

func (c Config) resolve() (settings, error) {
	s := settings{cfg: c, refunds: c.SkipFailedRequests || c.SkipSuccessfulRequests, secret: string(c.Secret)}
	s.cfg.KeyPrefix = strings.TrimSpace(c.KeyPrefix)
	s.sliding = c.LimiterMiddleware != nil && c.LimiterMiddleware.slides()
	if err := errors.Join(s.check(), s.resolveLimit(), s.compile(&c)); err != nil {
		return s, err
	}
	s.cfg.Include, s.cfg.Exclude, s.cfg.Methods, s.cfg.Exempt, s.cfg.Secret = nil, nil, nil, nil, nil

	s.cfg.Name = c.name()
	s.cfg.Headers = cmp.Or(c.Headers, RateLimitHeaders)
	if c.DryRun {
		s.cfg.Headers = NoHeaders
	}
	s.cfg.MaxKeys = cmp.Or(c.MaxKeys, 1<<20)
	s.cfg.StorageTimeout = cmp.Or(c.StorageTimeout, time.Second)
	s.body = bodyStart(cmp.Or(c.Message, "Too Many Requests"), CodeRateLimited)
	if c.Failed == nil {
		s.cfg.Failed = failedByStatus
	}
	if generate := c.KeyGenerator; generate != nil {
		s.cfg.Key = ByFunc(func(c *fiber.Ctx) (string, bool) { return generate(c), true })
	} else if c.Key == nil {
		s.cfg.Key = defaultKey
	}
	return s, nil
}

func (s *settings) check() error {
	_, increments := s.cfg.Counter.(storage.IncrementFunc)
	switch {
	case s.cfg.Max < 0:
		return invalid("Max", fmt.Sprint(s.cfg.Max), "give the number of requests in a window, or 0 for the default of 5")
	case s.cfg.MaxKeys < 0:
		return invalid("MaxKeys", fmt.Sprint(s.cfg.MaxKeys), "give a positive bound, or 0 for the default")
	case s.cfg.RetryAfter != 0 && s.cfg.RetryAfter < time.Millisecond:
		return invalid("RetryAfter", s.cfg.RetryAfter.String(), "give a duration such as 30*time.Second, or 0 for the true wait")
	case s.cfg.StorageTimeout != 0 && s.cfg.StorageTimeout < time.Millisecond:
		return invalid("StorageTimeout", s.cfg.StorageTimeout.String(), "give a duration such as 100*time.Millisecond, or 0 for the default")
	case s.cfg.OnStorageError > FailClosed:
		return invalid("OnStorageError", fmt.Sprint(s.cfg.OnStorageError), "use FailLocal, FailOpen or FailClosed")
	case !keyPrefix.MatchString(s.cfg.KeyPrefix):
		return invalid("KeyPrefix", fmt.Sprintf("%q", s.cfg.KeyPrefix), `give at most 28 letters, digits or any of _ - : . /, such as "shop:"`)
	case s.cfg.Headers > NoHeaders:
		return invalid("Headers", fmt.Sprint(s.cfg.Headers), "use NoHeaders alone, or any of RateLimitHeaders, XRateLimitHeaders and IETFHeaders")
	case s.cfg.Key != nil && s.cfg.KeyGenerator != nil:
		return invalid("KeyGenerator", "set together with Key", "keep one of them")
	case s.cfg.Storage != nil && s.cfg.Counter != nil:
		return invalid("Counter", "set together with Storage", "keep one of them")
	case holdsNil(reflect.ValueOf(s.cfg.Storage)):
		return invalid("Storage", fmt.Sprintf("a nil %T", s.cfg.Storage), "open the store first, or leave the field out")
	case holdsNil(reflect.ValueOf(s.cfg.Counter)):
		return invalid("Counter", fmt.Sprintf("a nil %T", s.cfg.Counter), "make the Counter first, or leave the field out")
	case s.cfg.Failed != nil && !s.refunds:
		return invalid("Failed", "set, but nothing asks it", "set SkipSuccessfulRequests or SkipFailedRequests too")
	case increments && (s.sliding || s.refunds || s.cfg.Cost != nil):
		return invalid("Counter", "an IncrementFunc", "implement storage.Counter to use SlidingWindow, Cost, SkipFailedRequests or SkipSuccessfulRequests")
	}
	return nil
}

func holdsNil(v reflect.Value) bool {
	return (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// resolveLimit settles Max and Expiration.
func (s *settings) resolveLimit() (err error) {
	switch {
	case s.cfg.Window != "" && s.cfg.Expiration != 0:
		return invalid("Window", fmt.Sprintf("%q while Expiration is %v", s.cfg.Window, s.cfg.Expiration), "keep one of them")
	case s.cfg.Window != "":
		if s.cfg.Expiration, err = parseWindow(s.cfg.Window); err != nil {
			return invalid("Window", fmt.Sprintf("%q", s.cfg.Window), err.Error())
		}
	case s.cfg.Expiration == 0:
		s.cfg.Expiration = time.Minute
	case !validWindow(s.cfg.Expiration):
		return invalid("Expiration", s.cfg.Expiration.String(), "give a duration from a millisecond to 100 years, such as 60*time.Second")
	}

	name := strings.TrimSpace(s.cfg.LimitEnv)
	if strings.Contains(name, "=") {
		return invalid("LimitEnv", fmt.Sprintf("%q", s.cfg.LimitEnv), "give the variable's name alone")
	}
	switch value := strings.TrimSpace(os.Getenv(name)); {
	case strings.EqualFold(value, "off"):
		s.off = true
	case value != "":
		limit, err := parseLimit(value)
		if err != nil {
			return invalid("LimitEnv", fmt.Sprintf("%s, whose value is %q", name, value), err.Error())
		}
		s.cfg.Max, s.cfg.Expiration = limit.Max, limit.Window
	case name != "" && s.cfg.Max == 0 && s.cfg.LimitFunc == nil:
		warn("%s is not set, so this limit is off; set it to a limit such as 60/10s, or to off", name)
		s.off = true
	}
	s.cfg.Max = cmp.Or(s.cfg.Max, 5)
	return nil
}
