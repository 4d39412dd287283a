package limits

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/report"
)

// mostCounters is how many of a limiter's counters a reset knows of.
const mostCounters = 200

// Plan is the limits of one limiter: the Config's, and those that callbacks choose.
type Plan struct {
	// Window is for a limit that gives none.
	Window  time.Duration
	Sliding bool
	// OneCounter says that all lengths of window share a counter.
	OneCounter bool
	// Off says that nothing is limited.
	Off bool
	// Overrides says that Defaults replace what a callback chooses.
	Overrides bool
	// Defaults are the Config's limits, or the environment's. There are none if
	// only a callback gives a Max.
	Defaults []Rule
	Log      *report.Log

	mu   sync.Mutex
	used atomic.Pointer[[]Rule] // one for each counter; copied on write

	mistaken, manyLengths report.Once
}

// SetDefaults checks the limits that are known at start-up.
func (p *Plan) SetDefaults(limits []core.Limit) error {
	if len(limits) > Most {
		return errors.New(tooMany)
	}
	for i, limit := range limits {
		mistake := p.add(&p.Defaults, limit)
		if limit.Max <= 0 {
			mistake = "give it a positive Max"
		}
		if mistake != "" {
			return fmt.Errorf("limit %d of %d makes no sense: %s", i+1, len(limits), mistake)
		}
	}
	p.used.Store(&p.Defaults)
	return nil
}

// add appends the Rule for limit, and returns its mistake if it has one.
func (p *Plan) add(rules *[]Rule, limit core.Limit) (mistake string) {
	mistake = correct(&limit, p.Window)
	limit.Name = strings.TrimSpace(limit.Name)
	// Nobody types a fraction of a millisecond. Such a length was computed, as by
	// time.Until, and would give each request a counter of its own.
	computed := limit.Window%time.Millisecond != 0 && limit.Window != p.Window

	n := len(*rules)
	*rules = slices.Grow(*rules, 1)[:n+1]
	rule := &(*rules)[n]
	rule.set(&limit, p.Sliding, computed || p.OneCounter)
	for i := range n {
		if other := &(*rules)[i]; other.Counter == rule.Counter {
			if rule.Size() < other.Size() {
				*other = *rule
			}
			*rules = (*rules)[:n]
			return sameCounter
		}
	}
	return mistake
}

// Choose returns the rules for limits that the app chose at run time: none if the
// request is not to be counted. It may put them in scratch.
func (p *Plan) Choose(limits []core.Limit, scratch *[]Rule, limiter string) []Rule {
	*scratch = (*scratch)[:0]
	refusesAll := false
	for i := range limits {
		if limits[i].Max == Unlimited {
			continue
		}
		limit, mistake := limits[i], ""
		if len(*scratch) == Most {
			*scratch, limit.Max, mistake = (*scratch)[:0], 0, tooMany+", so the request was refused"
		}
		refusesAll = refusesAll || limit.Max <= 0
		mistake = cmp.Or(p.add(scratch, limit), mistake)
		if mistake != "" && !p.mistaken.Done() {
			p.mistaken.Warn(p.Log, "%q was given a Limit that makes no sense, and uses the nearest stricter one: %s", limiter, mistake)
		}
	}
	if len(limits) == 0 || p.Overrides && len(*scratch) > 0 && !refusesAll {
		return p.Defaults
	}
	for i := range *scratch {
		p.note(&(*scratch)[i], limiter)
	}
	return *scratch
}

func (p *Plan) note(rule *Rule, limiter string) {
	if p.knows(rule) {
		return
	}
	if len(p.Used()) >= mostCounters {
		if !p.manyLengths.Done() {
			p.manyLengths.Warn(p.Log, "%q has been given %d different limits, and each length of window has its own count. "+
				"If you compute the Window, give the Limit a Name, or use a Period", limiter, mostCounters)
		}
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.knows(rule) {
		grown := append(slices.Clone(p.Used()), *rule)
		added := &grown[len(grown)-1]
		added.Limit.Name = strings.Clone(rule.Limit.Name) // it may point into the request
		added.Counter.Name = added.Limit.Name
		p.used.Store(&grown)
	}
}

func (p *Plan) knows(rule *Rule) bool {
	used := p.Used()
	for i := range used {
		if used[i].Counter == rule.Counter {
			return true
		}
	}
	return false
}

// Used returns a Rule for each counter that the limiter has used in this process.
func (p *Plan) Used() []Rule {
	if used := p.used.Load(); used != nil {
		return *used
	}
	return nil
}

// Usual returns Defaults, or else a Rule for the Config's window, where a limit that
// gives only a Max counts. From then on that Rule is among those that are Used.
func (p *Plan) Usual(limiter string) []Rule {
	if p.Defaults != nil {
		return p.Defaults
	}
	return p.Choose([]core.Limit{{Max: math.MaxInt}}, new([]Rule), limiter)
}

// First returns the first of Defaults, or else what a zero Config would have.
func (p *Plan) First() core.Limit {
	if p.Defaults == nil {
		return core.Limit{Max: DefaultMax, Window: p.Window}
	}
	first := p.Defaults[0].Limit
	first.Window = cmp.Or(first.Window, usualLength[first.Period])
	return first
}

// Guard returns the Rule under which a key's block is kept. A limiter that always
// has the same one limit keeps it in that limit's State, and so pays nothing for it.
func (p *Plan) Guard(chooses, locksOut bool) *Rule {
	if len(p.Defaults) == 1 && !p.Defaults[0].Op.InFlight && !chooses && !locksOut {
		return &p.Defaults[0]
	}
	return &guard
}
