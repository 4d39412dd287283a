package limits

import (
	"cmp"
	"hash/maphash"
	"sort"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
)

var usualLength = [...]time.Duration{core.Day: day, core.Week: 7 * day, core.Month: 30 * day, core.Year: 365 * day}

// span is one day, week, month or year, in Unix milliseconds.
type span struct {
	period     core.Period
	zone       *time.Location
	start, end int64
}

// spans remembers the current ones, since to find one takes microseconds.
var (
	spans    [1024]atomic.Pointer[span]
	spanSeed = maphash.MakeSeed()
)

// SetPeriod gives op the end and the length of the calendar period that it is in.
// wall is op.Now on the wall clock.
func (r *Rule) SetPeriod(op *storage.Op, wall int64) {
	period, zone := r.Limit.Period, cmp.Or(r.Limit.Zone, time.UTC)
	slot := &spans[(maphash.Comparable(spanSeed, zone)+uint64(period))%uint64(len(spans))]
	s := slot.Load()
	if s == nil || s.period != period || s.zone != zone || wall < s.start || wall >= s.end {
		s = spanAt(period, time.UnixMilli(wall).In(zone))
		slot.Store(s)
	}
	op.Ends, op.Window = op.Now+s.end-wall, s.end-s.start
}

func spanAt(period core.Period, t time.Time) *span {
	first := dateOf(t)
	var next time.Time
	switch period {
	case core.Day:
		next = first.AddDate(0, 0, 1)
	case core.Week:
		first = first.AddDate(0, 0, -(int(first.Weekday())+6)%7)
		next = first.AddDate(0, 0, 7)
	case core.Month:
		first = first.AddDate(0, 0, 1-first.Day())
		next = first.AddDate(0, 1, 0)
	default:
		first = first.AddDate(0, 0, 1-first.YearDay())
		next = first.AddDate(1, 0, 0)
	}
	return &span{period, t.Location(), startOf(first, t.Location()), startOf(next, t.Location())}
}

// dateOf returns t's date where it is, as a midnight in UTC.
func dateOf(t time.Time) time.Time {
	year, month, dayOfMonth := t.Date()
	return time.Date(year, month, dayOfMonth, 0, 0, 0, 0, time.UTC)
}

// startOf searches for the first moment of a date in zone. time.Date would not
// do: when the clocks change, a day may have no midnight, or two.
func startOf(date time.Time, zone *time.Location) int64 {
	const reach = 2 * 24 * 60 * 60
	from := date.Unix() - reach
	seconds := sort.Search(2*reach, func(i int) bool { return !dateOf(time.Unix(from+int64(i), 0).In(zone)).Before(date) })
	return (from + int64(seconds)) * 1000
}
