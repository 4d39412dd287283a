package limits

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/report"
	"github.com/limiter/limiter/storage"
)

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
	Defaults []storage.Limit
	Log      *report.Log

	first core.Limit

	mistaken, choseNothing report.Once
}

// SetDefaults checks the limits that are known at start-up.
func (p *Plan) SetDefaults(limits []core.Limit) error {
	if len(limits) > Most {
		return errors.New(tooMany)
	}
	for i, limit := range limits {
		mistake := p.add(&p.Defaults, limit)
		if limit.Max < 0 || limit.Max == 0 && !limit.Soft {
			mistake = "give it a positive Max"
		}
		if mistake != "" {
			return fmt.Errorf("limit %d of %d makes no sense: %s", i+1, len(limits), mistake)
		}
	}
	p.first = core.Limit{Max: DefaultMax}
	if len(limits) > 0 {
		p.first = limits[0]
	}
	correct(&p.first, p.Window)
	p.first.Window = cmp.Or(p.first.Window, usualLength[p.first.Period])
	return nil
}

// add appends limit to a list, and returns its mistake if it has one.
func (p *Plan) add(list *[]storage.Limit, limit core.Limit) (mistake string) {
	mistake = correct(&limit, p.Window)
	limit.Name = strings.TrimSpace(limit.Name)
	// Nobody types a fraction of a millisecond. Such a length was computed, as by
	// time.Until, and would give each request a counter of its own.
	computed := limit.Window%time.Millisecond != 0 && limit.Window != p.Window

	n := len(*list)
	*list = slices.Grow(*list, 1)[:n+1]
	added := &(*list)[n]
	set(added, &limit, p.Sliding, computed || p.OneCounter)
	for i := range n {
		if other := &(*list)[i]; other.ID == added.ID {
			if other.Soft && !added.Soft || other.Soft == added.Soft && added.Size() < other.Size() {
				*other = *added
			}
			*list = (*list)[:n]
			return sameCounter
		}
	}
	return mistake
}

// Choose returns the limits that the app chose at run time, which it may put in scratch.
// There is at least one.
func (p *Plan) Choose(limits []core.Limit, scratch *[]storage.Limit, limiter string) []storage.Limit {
	*scratch = (*scratch)[:0]
	if len(limits) == 0 && p.Defaults == nil {
		if !p.choseNothing.Done() {
			p.choseNothing.Warn(p.Log, "%q was given no limits by LimitsFunc and has none in its Config, so such requests get the default of %d in %v. "+
				"Set Config.Limits for them, or return Unlimited for no limit", limiter, DefaultMax, p.Window)
		}
		limits = []core.Limit{{Max: DefaultMax}}
	}
	refusesAll := false
	for i := range limits {
		if limits[i].Max == Unlimited {
			continue
		}
		limit, mistake := limits[i], ""
		if len(*scratch) == Most {
			*scratch, limit.Max, limit.Soft, mistake = (*scratch)[:0], 0, false, tooMany+", so the request was refused"
		}
		refusesAll = refusesAll || limit.Max <= 0 && !limit.Soft
		mistake = cmp.Or(p.add(scratch, limit), mistake)
		if mistake != "" && !p.mistaken.Done() {
			p.mistaken.Warn(p.Log, "%q was given a Limit that makes no sense, and uses the nearest stricter one: %s", limiter, mistake)
		}
	}
	if len(limits) == 0 || p.Overrides && len(*scratch) > 0 && !refusesAll {
		return p.Defaults
	}
	if len(*scratch) == 0 {
		return None
	}
	return *scratch
}

// Exactly returns one limit as it is, whatever the environment says. onlyDefaults says that no others are in use.
func (p *Plan) Exactly(limit core.Limit, onlyDefaults bool) (list []storage.Limit, err error) {
	if mistake := p.add(&list, limit); mistake != "" {
		return nil, errors.New("the Limit makes no sense: " + mistake)
	}
	otherName := func(known storage.Limit) bool {
		return known.Algorithm == list[0].Algorithm && known.Window == list[0].Window
	}
	sameCount := func(known storage.Limit) bool { return known.ID == list[0].ID }
	if i := slices.IndexFunc(p.Defaults, otherName); i >= 0 && onlyDefaults && !slices.ContainsFunc(p.Defaults, sameCount) {
		return nil, fmt.Errorf("the Limit has the Name %q, and the Config's has %q, so they are different counts", list[0].Name, p.Defaults[i].Name)
	}
	return list, nil
}

// First returns the first of Defaults, or else what a zero Config would have.
func (p *Plan) First() core.Limit { return p.first }

// Keeps reports whether limits are in memory that never changes.
func (p *Plan) Keeps(limits []storage.Limit) bool {
	return len(p.Defaults) > 0 && &limits[0] == &p.Defaults[0] || &limits[0] == &None[0]
}

// Lasting returns limits in memory that never changes.
func (p *Plan) Lasting(limits []storage.Limit) []storage.Limit {
	if p.Keeps(limits) {
		return limits
	}
	limits = slices.Clone(limits)
	for i := range limits {
		limits[i].Name = strings.Clone(limits[i].Name) // it may point into a request
	}
	return limits
}
