package fleet

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// quietAfter is two missed reports.
	quietAfter = 3 * Beat
	// MostOutages is how many are kept, and shown.
	MostOutages = 20
	mostSources = 3
)

// View is the sum of some Reports.
type View struct {
	Figures
	Instances []Instance `json:"instances"` // oldest first
}

// Instance is a process that has reported.
type Instance struct {
	Name     string `json:"name"`
	Started  int64  `json:"started"`
	Time     int64  `json:"time"`
	Admitted int64  `json:"admitted"`
	Refused  int64  `json:"refused"`
	Quiet    bool   `json:"quiet"`
	// Differs says that its limiters are not set up as most instances' are.
	Differs bool `json:"differs"`

	setup string
}

// Merge adds up one or more reports. It does not change them, and their order does not matter.
func Merge(reports []*Report, now time.Time) *View {
	v := new(View)
	oldestFirst := func(a, b *Report) int { return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID)) }
	for _, r := range slices.SortedFunc(slices.Values(reports), oldestFirst) {
		v.add(r, now)
	}
	v.markDifferent()
	v.Limiters = fold(v.Limiters, (*Limiter).setup, (*Limiter).add)
	v.Stores = fold(v.Stores, func(s *Store) string { return s.Name + string(s.State) }, (*Store).add)
	v.Outages = joinOutages(v.Outages)
	v.Refusals = fold(v.Refusals, func(r *Refusal) origin { return origin{r.Subject, r.Address} }, (*Refusal).add)
	v.Keys = fold(v.Keys, func(k *Key) Subject { return k.Subject }, func(k, other *Key) { k.Refusals += other.Refusals })
	slices.SortStableFunc(v.Refusals, func(a, b Refusal) int { return cmp.Compare(b.Time, a.Time) })
	slices.SortStableFunc(v.Keys, func(a, b Key) int { return cmp.Compare(b.Refusals, a.Refusals) })
	v.findSources()
	return v
}

type origin struct {
	Subject
	address string
}

// add appends r's rows. Of a quiet instance, only the past is still true.
func (v *View) add(r *Report, now time.Time) {
	made := time.UnixMilli(r.Time)
	age := int(StepOf(now)) - int(StepOf(made))
	instance := Instance{Name: r.Name, Started: r.Started, Time: r.Time, Quiet: now.Sub(made) > quietAfter}
	instance.Admitted = v.Admitted.add(&r.Admitted, age)
	instance.Refused = v.Refused.add(&r.Refused, age)
	v.Unavailable.add(&r.Unavailable, age)

	var setups []string
	for _, l := range r.Limiters {
		if !instance.Quiet {
			l.Instances = 1
		}
		if l.Limits != nil {
			setups = append(setups, l.setup())
		}
		v.Limiters = append(v.Limiters, l)
	}
	slices.Sort(setups)
	instance.setup = fmt.Sprint(setups)
	for _, s := range r.Stores {
		if s.Instances = []string{r.Name}; !instance.Quiet {
			v.Stores = append(v.Stores, s)
		}
	}
	for _, o := range r.Outages[:min(len(r.Outages), MostOutages)] {
		if o.Instances = []string{r.Name}; !instance.Quiet || o.End != 0 {
			v.Outages = append(v.Outages, o)
		}
	}
	v.Instances = append(v.Instances, instance)
	v.Keys = append(v.Keys, r.Keys...)
	v.Refusals = append(v.Refusals, r.Refusals...)
	v.Unlisted = max(v.Unlisted, r.Unlisted)
	v.AtLeast = v.AtLeast || r.AtLeast
}

// add adds bars that are age steps old, and returns their sum. Those from a clock
// that is ahead are taken to be new.
func (b *Bars) add(other *Bars, age int) (sum int64) {
	for i, n := range other[min(max(age, 0), Steps):] {
		b[i] += n
		sum += n
	}
	return sum
}

// markDifferent takes the oldest instance's setup as the usual one if there is a tie.
func (v *View) markDifferent() {
	share := map[string]int{}
	for _, instance := range v.Instances {
		if !instance.Quiet {
			share[instance.setup]++
		}
	}
	usual := slices.MaxFunc(v.Instances, func(a, b Instance) int { return cmp.Compare(share[a.setup], share[b.setup]) }).setup
	for i := range v.Instances {
		v.Instances[i].Differs = v.Instances[i].setup != usual
	}
}

// fold joins the rows that have one key, in the place of the first.
func fold[Row any, K comparable](rows []Row, keyOf func(*Row) K, add func(row, other *Row)) []Row {
	folded, places := rows[:0], make(map[K]int)
	for i := range rows {
		key := keyOf(&rows[i])
		if place, seen := places[key]; seen {
			add(&folded[place], &rows[i])
			continue
		}
		places[key] = len(folded)
		folded = append(folded, rows[i])
	}
	return folded
}

func (l *Limiter) setup() string { return fmt.Sprint(l.ID, l.Off, l.DryRun, l.Limits, l.CountsBy) }

func (l *Limiter) add(other *Limiter) {
	// An instance learns these from the limiter's first request, or from serving the page.
	if l.Store == "" {
		l.Name, l.Store = other.Name, other.Store
	}
	if len(other.Paths) > len(l.Paths) {
		l.Paths = other.Paths
	}
	l.Admitted += other.Admitted
	l.Refused += other.Refused
	l.WouldRefuse += other.WouldRefuse
	l.Unavailable += other.Unavailable
	l.NoKey += other.NoKey
	l.Unlimited += other.Unlimited
	l.Instances += other.Instances
}

func (s *Store) add(other *Store) {
	s.Heard, s.Since = max(s.Heard, other.Heard), min(s.Since, other.Since)
	s.Instances = append(s.Instances, other.Instances...)
}

func (r *Refusal) add(other *Refusal) {
	count, recent, first := r.Count+other.Count, r.Recent+other.Recent, min(r.First, other.First)
	if other.Time > r.Time {
		*r = *other
	}
	r.Count, r.Recent, r.First = count, recent, first
}

// joinOutages makes one of those that overlap.
func joinOutages(all []Outage) (joined []Outage) {
	slices.SortStableFunc(all, func(a, b Outage) int { return cmp.Compare(a.Began, b.Began) })
	for _, o := range all {
		i := slices.IndexFunc(joined, func(earlier Outage) bool { return earlier.Store == o.Store && earlier.end() > o.Began })
		if i < 0 {
			joined = append(joined, o)
			continue
		}
		earlier := &joined[i]
		if o.end() > earlier.end() {
			earlier.End = o.End
		}
		if !slices.Contains(earlier.Instances, o.Instances[0]) {
			earlier.Instances = append(earlier.Instances, o.Instances[0])
		}
	}
	slices.Reverse(joined)
	return joined[:min(len(joined), MostOutages)]
}

func (o *Outage) end() int64 { return cmp.Or(o.End, math.MaxInt64) }

func (v *View) findSources() {
	sources := map[Subject][]Source{}
	for i := range v.Refusals {
		if r := &v.Refusals[i]; r.Recent > 0 {
			sources[r.Subject] = append(sources[r.Subject], Source{r.Address, r.Recent})
		}
	}
	for i := range v.Keys {
		found := sources[v.Keys[i].Subject]
		slices.SortStableFunc(found, func(a, b Source) int { return cmp.Compare(b.Refusals, a.Refusals) })
		v.Keys[i].Sources = found[:min(len(found), mostSources)]
	}
}
