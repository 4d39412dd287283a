// Package watch is what a limiter and a dashboard know of each other. An Observer
// is only told of decisions. A dashboard also lists limiters and asks them about keys.
package watch

import (
	"net/netip"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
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
	// Blocked follows each block, unless a longer one was running. owed says that the
	// store has not confirmed it. It does not wait for any store.
	Blocked(key core.KeyHash, block Block, owed bool)
	// Flush writes what Blocked was told to the dashboard's store.
	Flush()
}

// Count is the little that totals need of a decision.
type Count struct {
	Now     int64 // Unix milliseconds, on the limiter's clock
	Outcome core.Outcome
	// First says that the Watcher has not been told of this request before.
	First bool
	// Unlimited says that the request was admitted because it had no limit.
	Unlimited bool
}

// Limiter is a limiter of either Fiber.
type Limiter interface {
	Describe() Description
	// Locate looks for the limiter among the routes of the app that serves c, a
	// Fiber context. An unnamed limiter that is found there gets its name.
	Locate(c any)
	// Keys returns the keys that an operator's text may stand for.
	Keys(text string) []core.Key

	// The rest need a limiter that is on, and has a Store. Ping needs a remote one.
	HashOf(key core.Key, plan []core.Limit) (core.KeyHash, error)
	Ping() error
	Standing(Target) (Standing, error)
	Block(Target, Block) error
	Unblock(Target) error
	Reset(Target) error
	// Grant raises the Counted limit of one of the Target's Uses.
	Grant(t Target, limit storage.Limit, amount int64) error
}

// Target is a key of one limiter.
type Target struct {
	// Key is the zero one if only the Hash is known.
	Key  core.Key
	Hash core.KeyHash
	// Plan is the key's limits, if the app has given them.
	Plan []core.Limit
	// Stray says that the record may be another limiter's, so that the Config's limits do not apply.
	Stray bool
}

// Block is an order to refuse a key. By and Reason are empty for one from the app's code.
type Block struct {
	Length     time.Duration
	By, Reason string
}

// Description is how a limiter is set up.
type Description struct {
	// Site is the same in every process of one release, and does not change.
	Site     string
	Name     string
	CountsBy string

	// Limits are the Config's. If Varies, they apply when the callback chooses none.
	Limits      []core.Limit
	Varies      bool
	Lockout     []time.Duration
	Off, DryRun bool
	Policy      core.Policy
	KeyPrefix   string

	Routes, Methods, Include, Exclude []string
	Exempt                            []netip.Prefix
	// Store is the zero one until an unnamed limiter has been located.
	Store Store
}

// Store is where a limiter counts.
type Store struct {
	// ID is comparable, and equal for the limiters on one store.
	ID      any
	Backend string
	// Remote says that other machines can reach it, and that Down is kept up to date.
	Remote, Down bool
}

// Standing is what a key's record says.
type Standing struct {
	// Empty says that nothing is counted, and that the key is neither blocked nor locked out.
	Empty                 bool
	BlockedFor, LockedFor time.Duration
	// Prepaid is how many of the used units instances have taken in advance, and may give back.
	Prepaid int64
	// PlanKnown says that Uses is for the limits of the key's next request. Otherwise it
	// is for the counts in the record, under the limits that last wrote them.
	PlanKnown bool
	Uses      []Use
}

// Use is a key's standing under one limit, whether or not the key is blocked.
type Use struct {
	Limit core.Limit
	// Counted is Limit as counting takes it.
	Counted storage.Limit
	// LimitKnown is false for a count in process that a callback's limit wrote. Limit,
	// Left, Fits and Wait then say nothing, and a bucket may have refilled since it was Used.
	LimitKnown          bool
	Used, Granted, Left int64
	Fits                bool
	// Wait is the time until a request fits. If one does, it is the time until the count ends.
	Wait time.Duration
}
