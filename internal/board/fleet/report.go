// Package fleet shares what processes know, and merges it. Each process puts a Report
// on a Shelf, and whichever answers the page reads the others'. Prefork children and
// instances differ only in where the Shelf is.
//
// Times are Unix milliseconds, and counts are for the last five minutes.
package fleet

import "time"

// The chart has a bar for each step.
const (
	Steps       = 60
	StepSeconds = 5
	Period      = Steps * StepSeconds * time.Second
)

// StepOf numbers the steps from 1970.
func StepOf(t time.Time) uint32 { return uint32(t.Unix() / StepSeconds) }

// Report is what one process knows. Other releases read it during a deploy, so a field
// may be added, but must not change its meaning.
type Report struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Started int64  `json:"started"`
	Time    int64  `json:"time"`
	// Homes are the memories in which its limiters count without a store.
	Homes []string `json:"homes"`
	Figures
}

// Figures is what adds up across processes.
type Figures struct {
	Admitted    Bars `json:"admitted"`
	Refused     Bars `json:"refused"`
	Unavailable Bars `json:"unavailable"`

	Limiters []Limiter `json:"limiters,omitempty"`
	Unlisted int       `json:"unlisted"` // limiters that did not fit
	Stores   []Store   `json:"stores,omitempty"`
	Outages  []Outage  `json:"outages,omitempty"` // newest first
	Keys     []Key     `json:"keys,omitempty"`    // most refused first
	Refusals []Refusal `json:"latest,omitempty"`  // newest first
	// AtLeast says that some refusals are missing from Keys or Refusals, whose counts may then be too low.
	AtLeast bool `json:"atLeast"`
}

// Bars is a count for each step, oldest first.
type Bars [Steps]int64

// Limiter is a limiter and its own decisions.
type Limiter struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Off      bool     `json:"off"`
	DryRun   bool     `json:"dryRun"`
	Limits   []string `json:"limits,omitempty"` // none if it is known only by its events
	CountsBy string   `json:"countsBy"`
	Paths    []string `json:"paths,omitempty"`
	Store    string   `json:"store"`

	Admitted    int64 `json:"admitted"`
	Refused     int64 `json:"refused"`
	WouldRefuse int64 `json:"wouldRefuse"`
	Unavailable int64 `json:"unavailable"`
	NoKey       int64 `json:"noKey"`
	Unlimited   int64 `json:"unlimited"`
	// Instances is how many of those that still report have it, set up in this way.
	Instances int `json:"instances"`
}

// StoreState is what a process knows of a store.
type StoreState string

// The states of a store.
const (
	Local   StoreState = "local"   // it cannot be lost
	Unasked StoreState = "unasked" // there is no recent news
	Working StoreState = "working"
	Failing StoreState = "failing" // its last call failed, but it is not known to be down
	Down    StoreState = "down"
)

// Store is a place where limiters count, as some instances see it.
type Store struct {
	Name  string     `json:"name"`
	State StoreState `json:"state"`
	Heard int64      `json:"heard"`
	// Since and Meanwhile are for an outage.
	Since     int64    `json:"since"`
	Meanwhile []string `json:"meanwhile,omitempty"`
	Instances []string `json:"instances,omitempty"`
}

// Outage is a time for which some instances had lost a store.
type Outage struct {
	Store     string   `json:"store"`
	Began     int64    `json:"began"`
	End       int64    `json:"end"` // 0 while it lasts
	Cause     string   `json:"cause"`
	Instances []string `json:"instances,omitempty"`
}

// Subject is whose refusals add up.
type Subject struct {
	Limiter string `json:"limiter"`
	Key     string `json:"key"`
	Outcome string `json:"outcome"`
}

// Key is a subject's refusals.
type Key struct {
	Subject
	Refusals int64    `json:"refusals"`
	Sources  []Source `json:"sources,omitempty"` // filled in by Merge
}

// Source is the refusals of a Key that came from one address.
type Source struct {
	Address  string `json:"address"`
	Refusals int64  `json:"refusals"`
}

// Refusal is the refusals of one subject at one address, and the last of them.
type Refusal struct {
	Subject
	Address string `json:"address"`
	// Count is for the time since First, in which there was no pause of five minutes.
	Count  int64 `json:"count"`
	First  int64 `json:"first"`
	Recent int64 `json:"recent"` // in the last five minutes

	Time    int64  `json:"time"`
	Request string `json:"request"`
	Limit   string `json:"limit"`
	Blocked bool   `json:"blocked"`
	WaitTo  int64  `json:"waitTo"` // 0 if nobody knows
}
