package limits

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/report"
)

// mostCounters is how many of a limiter's counters a reset knows of.
const mostCounters = 200

// Plan is the limits of one limiter: the Config's, and those that callbacks choose.
type Plan struct {
	// Default is the Config's limit, or the environment's.
	Default core.Limit
	// Off says that nothing is limited, and NoDefault that only callbacks give a Max.
	Off, NoDefault bool
	Sliding        bool
	// Overrides says that Default replaces what a callback chooses.
	Overrides bool
	// OneCounter says that all lengths of window share a counter.
	OneCounter bool
	Log        *report.Log

	mu   sync.Mutex
	used atomic.Pointer[map[keyhash.Counter]Rule] // copied on write

	badWindow, manyLengths report.Once
}

// DefaultRule returns the Rule for Default.
func (p *Plan) DefaultRule() Rule { return newRule(p.Default, p.Sliding, p.OneCounter) }

// RuleFor returns the Rule for a limit that the app chose at run time.
func (p *Plan) RuleFor(limit core.Limit, limiter string) Rule {
	if p.Overrides && limit.Max > 0 {
		limit = p.Default
	}
	if limit.Window != 0 && !ValidWindow(limit.Window) {
		p.badWindow.Warn(p.Log, "%q was given a Limit whose Window is %v, and uses %v instead. Give a duration such as 60*time.Second",
			limiter, limit.Window, p.Default.Window)
	}
	if !ValidWindow(limit.Window) {
		limit.Window = p.Default.Window
	}
	// Nobody types a fraction of a millisecond. Such a length was computed, as by
	// time.Until, and would give each request a counter of its own.
	computed := limit.Window%time.Millisecond != 0 && limit.Window != p.Default.Window
	rule := newRule(limit, p.Sliding, computed || p.OneCounter)
	p.note(&rule, limiter)
	return rule
}

func (p *Plan) note(rule *Rule, limiter string) {
	known := p.known()
	if _, ok := known[rule.Counter]; ok {
		return
	}
	if len(known) >= mostCounters {
		if !p.manyLengths.Done() {
			p.manyLengths.Warn(p.Log, "%q has been given %d different limits, and each length of window has its own count. "+
				"If you compute the Window, give the Limit a Name, or use a Period", limiter, mostCounters)
		}
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	grown := map[keyhash.Counter]Rule{rule.Counter: *rule}
	maps.Copy(grown, p.known())
	p.used.Store(&grown)
}

func (p *Plan) known() map[keyhash.Counter]Rule {
	if used := p.used.Load(); used != nil {
		return *used
	}
	return nil
}

// Used returns a Rule for each counter that the limiter has used in this process.
func (p *Plan) Used() []Rule {
	all := map[keyhash.Counter]Rule{p.DefaultRule().Counter: p.DefaultRule()}
	maps.Copy(all, p.known())
	return slices.Collect(maps.Values(all))
}
