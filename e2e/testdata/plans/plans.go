// Package plans has the Configs that a release and today's code both run.
package plans

import (
	"time"

	"github.com/limiter/limiter"
)

type limits = []limiter.Limit

// All have room for five.
var All = map[string]limiter.Config{
	"fixed":     {Max: 5, Window: "1h"},
	"sliding":   {Max: 5, Window: "1h", LimiterMiddleware: limiter.SlidingWindow{}, Secret: []byte("secret"), KeyPrefix: "shop:"},
	"named":     {Limits: limits{{Max: 5, Window: time.Hour, Name: "hourly"}}},
	"bucket":    {Limits: limits{{Max: 1, Window: time.Hour, Burst: 5}}},
	"calendar":  {Limits: limits{{Max: 5, Period: limiter.Year}}},
	"in flight": {Limits: limits{{Max: 5, InFlight: true, Window: time.Hour}}},
	"several":   {Limits: limits{{Max: 5, Window: time.Hour}, {Max: 1, Window: time.Hour, Burst: 5}, {Max: 5, Period: limiter.Year}}},
	"lockout":   {Max: 5, Window: "1h", Lockout: []time.Duration{2 * time.Hour}},
}
