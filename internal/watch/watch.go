// Package watch is what a limiter and a dashboard know of each other. An Observer
// is only told of decisions. A dashboard also lists limiters and asks them about keys.
package watch

import (
	"context"
	"time"

	"github.com/limiter/limiter/core"
)

// Watcher is a dashboard.
type Watcher interface {
	// Watch lists a limiter that has just been made.
	Watch(Limiter) Tap
}

// Tap takes one limiter's events to one Watcher, in place of the Observer's methods.
type Tap interface {
	Watcher() Watcher
	// Count is called for each decision.
	Count(Count)
	// Refusal follows Count for a 429, a 503 and a dry run's refusal.
	Refusal(core.Decision, core.Limit)
	// Overrule says that a later limiter stopped a request that was counted as admitted.
	Overrule(core.Outcome)
	Storage(core.StorageEvent)
}

// Count is the little that totals need of a decision.
type Count struct {
	Now     int64 // Unix milliseconds, on the limiter's clock
	Outcome core.Outcome
	// First says that the Watcher has not been told of this request before.
	First bool
	// Heard says that a remote store answered.
	Heard bool
}

// Limiter is a limiter of either Fiber.
type Limiter interface {
	Describe() Description
	// Locate looks for the limiter among the routes of the app that serves c, a
	// Fiber context. An unnamed limiter that is found there gets its name.
	Locate(c any)
	// Ping asks the store something harmless, and reports whether it answered.
	Ping(ctx context.Context) bool
	// Keys returns the keys that an operator's text may stand for.
	Keys(text string) []core.Key

	// These need a limiter that has a Store.
	Standing(ctx context.Context, key core.Key, limits []core.Limit) (Standing, error)
	Block(ctx context.Context, key core.Key, length time.Duration) error
	Reset(ctx context.Context, key core.Key) error
	HashOf(key core.Key, limits []core.Limit) (core.KeyHash, error)
}

// Description is how a limiter is set up.
type Description struct {
	// Site is the same in every Prefork child, and does not change.
	Site     string
	Name     string
	CountsBy string

	Limits []core.Limit
	// Varies says that a callback chooses the limits.
	Varies      bool
	Off, DryRun bool
	Policy      core.Policy

	Routes, Methods, Include, Exclude []string
	// Store is the zero one until an unnamed limiter has been located.
	Store Store
}

// Store is where a limiter counts.
type Store struct {
	// ID is comparable, and equal for the limiters on one store.
	ID      any
	Backend string
	// Remote says that the store can be lost, and that Down is kept up to date.
	Remote, Down bool
}

// Standing is what the store holds for a key.
type Standing struct {
	Limits []Use
	// PlanUnknown says that a callback chooses the limits, and that none were given.
	// Limits then has the counts in the key's record, and no Max is to be trusted.
	PlanUnknown bool
	BlockedFor  time.Duration
}

// Use is a key's standing under one limit.
type Use struct {
	Limit  core.Limit
	Result core.Result
}
