package storage

import (
	"cmp"
	"hash/maphash"
	"sort"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/core"
)

// span is one day, week, month or year, in Unix microseconds.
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

// PeriodAt returns the start and the end of the calendar period that holds now.
func (l *Limit) PeriodAt(now int64) (start, end int64) {
	zone := cmp.Or(l.Zone, time.UTC)
	if l.Anchor != 0 {
		return anchoredAt(l.Period, time.UnixMicro(l.Anchor).In(zone), now)
	}
	place := &spans[(maphash.Comparable(spanSeed, zone)+uint64(l.Period))%uint64(len(spans))]
	s := place.Load()
	if s == nil || s.period != l.Period || s.zone != zone || now < s.start || now >= s.end {
		s = spanAt(l.Period, time.UnixMicro(now).In(zone))
		place.Store(s)
	}
	return s.start, s.end
}

// anchoredAt is PeriodAt for periods that start from anchor.
func anchoredAt(period core.Period, anchor time.Time, now int64) (start, end int64) {
	meanLength := [...]int64{core.Day: day, core.Week: 7 * day, core.Month: longest / 1200, core.Year: longest / 100}[period]
	n := int((now - anchor.UnixMicro()) / meanLength)
	start, end = nthStart(period, anchor, n), nthStart(period, anchor, n+1)
	for ; start > now; n-- {
		start, end = nthStart(period, anchor, n-1), start
	}
	for ; end <= now; n++ {
		start, end = end, nthStart(period, anchor, n+2)
	}
	return start, end
}

func nthStart(period core.Period, anchor time.Time, n int) int64 {
	year, month, dayOfMonth := anchor.Date()
	switch period {
	case core.Day:
		dayOfMonth += n
	case core.Week:
		dayOfMonth += 7 * n
	case core.Month:
		month += time.Month(n)
	default:
		year += n
	}
	if period >= core.Month && dayOfMonth > 28 {
		dayOfMonth = min(dayOfMonth, time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
	}
	hour, minute, sec := anchor.Clock()
	return time.Date(year, month, dayOfMonth, hour, minute, sec, 0, anchor.Location()).UnixMicro()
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
	return (from + int64(seconds)) * second
}
