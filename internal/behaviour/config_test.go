package behaviour

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/storage/memory/v2"

	"github.com/limiter/limiter"
	"github.com/limiter/limiter/storage"
)

func panicOf(f func()) (message string) {
	defer func() { message = fmt.Sprint(recover()) }()
	f()
	return
}

func TestBadConfig(t *testing.T) {
	type cfg = limiter.Config
	increment := storage.IncrementFunc(func(context.Context, string, time.Duration) (int64, time.Time, error) { return 1, time.Now(), nil })
	t.Setenv("NO_UNIT", "60/10")
	for want, config := range map[string]cfg{
		"Max is -1: give":                                     {Max: -1},
		`KeyPrefix is "{a}": give`:                            {KeyPrefix: "{a}"},
		`Window is "1M": an M could mean month or minute`:     {Window: "1M"},
		"ReturnError is set together with LimitReached":       {ReturnError: true, LimitReached: ok},
		"Limits is set together with Max":                     {Max: 1, Limits: limits{{Max: 1}}},
		"limit 2 of 2 makes no sense: give it a positive Max": {Limits: limits{{Max: 1}, {Window: time.Hour}}},
		"Lockout is [60ns]: give":                             {Lockout: []time.Duration{60}},
		"LimitsFunc is set together with LimitFunc":           {LimitFunc: refuseAll, LimitsFunc: func(*fiber.Ctx) limits { return nil }},
		"several limits, a bucket":                            {Counter: increment, Limits: limits{{Max: 1, Burst: 2}}},
		"InFlight, Lockout or Thresholds":                     {Counter: increment, Lockout: []time.Duration{time.Hour}},
		"MaxKeys is -1: give":                                 {MaxKeys: -1},
		"Expiration is -1s: give":                             {Expiration: -time.Second},
		"Expiration is 60ns: give":                            {Expiration: 60},
		`Window is "soon": write`:                             {Window: "soon"},
		`Window is "1m" while Expiration is 1s: keep`:         {Window: "1m", Expiration: time.Second},
		`NO_UNIT, whose value is "60/10": give`:               {LimitEnv: "NO_UNIT"},
		`LimitEnv is "A=5/1s": give`:                          {LimitEnv: "A=5/1s"},
		"RetryAfter is 30ns: give":                            {RetryAfter: 30},
		"StorageTimeout is -1ns: give":                        {StorageTimeout: -1},
		"OnStorageError is 9: use":                            {OnStorageError: 9},
		"Headers is 12: use":                                  {Headers: limiter.NoHeaders | limiter.IETFHeaders},
		"KeyGenerator is set together with Key: keep":         {Key: limiter.ByIP(), KeyGenerator: (*fiber.Ctx).IP},
		"Counter is set together with Storage: keep":          {Storage: &faulty{}, Counter: increment},
		"Storage is a nil *memory.Storage: open":              {Storage: (*memory.Storage)(nil)},
		"Failed is set, but nothing asks it: set":             {Failed: func(*fiber.Ctx, error) bool { return true }},
		"Counter is an IncrementFunc: implement":              {Counter: increment, SkipFailedRequests: true},
		"IncrementFunc: implement storage.Counter to ":        {Counter: increment, LimiterMiddleware: limiter.SlidingWindow{}},
		`Include is "api/*": start`:                           {Include: []string{"api/*"}},
		`Include is "": start`:                                {Include: []string{""}},
		`Exclude is "/a/*/b": a *`:                            {Exclude: []string{"/a/*/b"}},
		`Include is "/users/:id": patterns have no`:           {Include: []string{"/users/:id"}},
		`Include is "/a?b=1": patterns match`:                 {Include: []string{"/a?b=1"}},
		`Methods is "GET, POST": give`:                        {Methods: []string{"GET, POST"}},
		`Exempt is "10.0.0.0/33": give`:                       {Exempt: []string{"10.0.0.0/33"}},
	} {
		config.Name = "n"
		_, err := limiter.NewLimiter(config)
		if got := panicOf(func() { limiter.New(config) }); !strings.Contains(got, want) || got != fmt.Sprint(err) {
			t.Errorf("panic %q and error %v, want %q", got, err, want)
		}
	}
	if _, err := limiter.NewLimiter(cfg{Name: " "}); err == nil || !strings.Contains(err.Error(), "Name or a LimitEnv") {
		t.Errorf("without a name: %v, want an error that asks for a Name or a LimitEnv", err)
	}
	for want, call := range map[string]func(){
		"from 1 to 128": func() { limiter.ByIP(129) }, "ByHeader": func() { limiter.ByHeader(" ") },
		"ByParam": func() { limiter.ByParam("") }, "BySession": func() { limiter.BySession("a, b") },
		"ByFunc": func() { limiter.ByFunc(nil) }, "Join": func() { limiter.Join() }, "FirstOf": func() { limiter.FirstOf(nil) },
		"one Config": func() { limiter.New(cfg{}, cfg{}) },
	} {
		if got := panicOf(call); !strings.Contains(got, want) {
			t.Errorf("panic %q, want %q", got, want)
		}
	}
}

func TestParseWindow(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, " 15 M ": 15 * time.Minute, "1H\t30m": 90 * time.Minute, "2d": 2 * day, "366d": 366 * day,
		"500ms": 500 * time.Millisecond, "900000": 15 * time.Minute, "1.1h": 66 * time.Minute, "10 Seconds": 10 * time.Second,
		"1M": 0, "12 M": 0, "13M": 13 * time.Minute, "1H30M": 90 * time.Minute, "1m": time.Minute,
		"": 0, "0": 0, "0s": 0, "-5s": 0, "s": 0, "1h30": 0, "1.5": 0, "1,5h": 0, "1 month": 0, "0.1ms": 0, "99999999999999999999d": 0,
	} {
		if got, err := limiter.ParseWindow(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestLimitEnv(t *testing.T) {
	three := func(*fiber.Ctx) limiter.Limit { return limiter.Limit{Max: 3} }
	for _, test := range []struct {
		value    string
		cfg      limiter.Config
		want     string
		warnings int
	}{
		{"60/10s", limiter.Config{Max: 2, Window: "1h"}, "Limit: 60 | Remaining: 59 | Reset: 10", 0},
		{" 60 / 1 Min ", limiter.Config{}, "Limit: 60 | Remaining: 59 | Reset: 60", 0},
		{"7/hour", limiter.Config{}, "Limit: 7 | Remaining: 6 | Reset: 3600", 0},
		{"100 per minute", limiter.Config{}, "Limit: 100 | Remaining: 99 | Reset: 60", 0},
		{"100r/m", limiter.Config{}, "Limit: 100 | Remaining: 99 | Reset: 60", 0},
		{`"1,000/h"`, limiter.Config{}, "Limit: 1000 | Remaining: 999 | Reset: 3600", 0},
		{"'1_000 Requests Per 15M'", limiter.Config{}, "Limit: 1000 | Remaining: 999 | Reset: 900", 0},
		{`"off"`, limiter.Config{}, "", 0},
		{"60/10s", limiter.Config{LimitFunc: three}, "Limit: 60 | Remaining: 59 | Reset: 10", 0},
		{"60/10s", limiter.Config{LimitFunc: refuseAll}, "Limit: 0 | Remaining: 0 | Reset: 10 | Retry-After: 10", 0},
		{"60/10s", limiter.Config{LimitFunc: func(*fiber.Ctx) limiter.Limit { return limiter.Unlimited }}, "", 0},
		{" OFF", limiter.Config{Max: 2, LimitFunc: three}, "", 0},
		{"", limiter.Config{Max: 2, Window: "1h"}, "Limit: 2 | Remaining: 1 | Reset: 3600", 0},
		{"", limiter.Config{LimitFunc: three}, "Limit: 3 | Remaining: 2 | Reset: 60", 0},
		{" ", limiter.Config{}, "", 1},
	} {
		logs := captureLog(t)
		t.Setenv("API_RATE_LIMIT", test.value)
		test.cfg.LimitEnv = "API_RATE_LIMIT"
		s := limited(test.cfg)
		t.Setenv("API_RATE_LIMIT", "1/1s") // read once
		equal(t, limitHeaders(s.send(get())), test.want)
		equal(t, logs.count("API_RATE_LIMIT is not set"), test.warnings)
	}
	for _, value := range []string{"60", "60/", "/10s", "0/1s", "-1/1s", "1.5/1s", "60/10x", "60/1s/2", "of", "1000/1M", "1000/M", "5/s,", "5/s, 9/s", "5/2month", "5/s, 9", "1,5/h", `"60/s`} {
		t.Setenv("API_RATE_LIMIT", value)
		if _, err := limiter.NewLimiter(limiter.Config{LimitEnv: "API_RATE_LIMIT"}); err == nil {
			t.Errorf("%q was accepted, want an error", value)
		}
	}
}

func TestConfigSlicesAreCopied(t *testing.T) {
	cfg := limiter.Config{
		Max: 1, Include: []string{"/"}, Exclude: []string{"/x"}, Methods: []string{"GET"}, Exempt: []string{"10.0.0.1"},
		Secret: []byte("secret"), Storage: memoryStore(t),
	}
	limited(cfg).expect(t, "200", get())
	s := limited(cfg)
	cfg.Include[0], cfg.Exclude[0], cfg.Methods[0], cfg.Exempt[0], cfg.Secret[0] = "/y", "/", "PUT", client, 'S'
	s.expect(t, "429", get())
}
