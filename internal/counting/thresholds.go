package counting

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/internal/counting/limits"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/keys"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/storage"
)

const (
	mostThresholds = 16
	highestPercent = 10_000
)

// risingPercents returns nil if there are none.
func risingPercents(thresholds []int) (percents []int64) {
	for _, percent := range thresholds {
		percents = append(percents, int64(percent))
	}
	slices.Sort(percents)
	return slices.Compact(percents)
}

func (o *Options) checkThresholds(plan *limits.Plan) error {
	switch {
	case len(o.Thresholds) == 0 && o.OnThreshold == nil:
	case len(o.Thresholds) == 0:
		return Invalid("OnThreshold", "set without Thresholds", "give the percentages, such as []int{80, 100}")
	case o.OnThreshold == nil:
		return Invalid("Thresholds", "set without OnThreshold", "give the function to call")
	case len(o.Thresholds) > mostThresholds || slices.Min(o.Thresholds) < 1 || slices.Max(o.Thresholds) > highestPercent:
		return Invalid("Thresholds", fmt.Sprint(o.Thresholds), "give at most 16 percentages from 1 to 10000, such as []int{80, 100}")
	case o.onlyHas(plan, func(limit storage.Limit) bool { return limit.Algorithm != storage.Calendar }):
		return Invalid("Thresholds", "set, but no limit has a Period", "add one, such as Limit{Max: 1000, Period: Month}")
	}
	return nil
}

// tell calls OnThreshold for what a step has passed. The record notes which thresholds a
// period has passed, so only one step hears of each.
func (l *Limiter) tell(step *ledger.Step) {
	var news []core.Threshold
	d := Decision{Step: *step, Limiter: l}
	for i := range step.Result.Usages {
		u := step.Result.Usages[i]
		u.Remaining, u.Wait = max(u.Size-u.Used, 0), u.Mark.Time-step.Op.At // the period's, even if the key is blocked
		for _, percent := range l.thresholds {
			if u.From < percent && percent <= u.To {
				passed := core.Threshold{Percent: int(percent), Key: core.Key(keyhash.NewKey(string(step.Plain))), Value: keys.Text(step.Plain)}
				d.summarizeOne(&passed.Result, &u)
				passed.Name = strings.Clone(passed.Name) // it may point into a request
				news = append(news, passed)
			}
		}
	}
	l.notices.start(func() {
		for _, passed := range news {
			l.onThreshold(passed)
		}
	})
}

func (l *Limiter) onThreshold(passed core.Threshold) {
	defer func() {
		if p := recover(); p != nil {
			l.options.Log.Warn("the OnThreshold of %q panicked, and is not called again for this threshold: %v\n%s", l.Name, p, debug.Stack())
		}
	}()
	l.options.OnThreshold(passed)
}
