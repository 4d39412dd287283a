// Package testops makes seeded random operations, to hold the backends to each other.
package testops

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
)

// Source makes operations on a few keys, with a clock that moves on.
type Source struct {
	random     *rand.Rand
	start, now int64
	adopts     bool
	marks      map[string][]storage.Change // recent takes, by key
}

// New returns a Source whose clock starts at now. Only with adopts does it make the
// operations of format 1's migration, which the table does not keep.
func New(seed uint64, now int64, adopts bool) *Source {
	return &Source{random: rand.New(rand.NewPCG(seed, 7)), start: now, now: now, adopts: adopts, marks: map[string][]storage.Change{}}
}

// limit returns the limit that has an ID. Its size and rate differ from call to call.
func (s *Source) limit(id int) storage.Limit {
	limit := storage.Limit{ID: uint32(id), Algorithm: storage.Algorithm(id % 5), Max: s.random.Int64N(40), Window: int64(3+id) * 1e6}
	switch limit.Algorithm {
	case storage.Bucket:
		limit.Max, limit.Burst = 1+limit.Max, 5+s.random.Int64N(20)
	case storage.Calendar:
		limit.Period, limit.Name = core.Day, "daily"
		limit.Anchor = s.anchor()
	}
	limit.Soft = limit.Algorithm <= storage.Sliding && s.random.IntN(6) == 0
	return limit
}

// anchor is mostly the same, and its day ends soon after the start.
func (s *Source) anchor() int64 {
	return (s.start/1e6 + 20 + 30*int64(s.random.IntN(20)/19)) * 1e6
}

// Next returns an operation, and the key that it is for.
func (s *Source) Next() (key string, op storage.Op) {
	r := s.random
	s.now += r.Int64N(20_000)
	k := r.IntN(8)
	key, op = fmt.Sprint("key", k), storage.Op{At: s.now, Cost: r.Int64N(5)}
	ids := 1 + k
	if k == 7 {
		ids = 2 * storage.MostCounts
	}
	for _, id := range r.Perm(ids)[:1+r.IntN(min(ids, 4))] {
		op.Limits = append(op.Limits, s.limit(id+k))
	}
	if k == 2 || k == 3 { // as most keys have, the same limits each time
		op.Limits = []storage.Limit{{ID: 1, Max: 60, Window: 3e6}, {ID: 2, Algorithm: storage.Sliding, Max: 90, Window: 5e6, Name: "named"}, {ID: 3, Max: 500, Window: 9e6}}[:2*k-3]
	}
	if k == 4 {
		op.Limits = []storage.Limit{{ID: 4, Algorithm: storage.Calendar, Period: core.Day, Max: 300, Anchor: s.anchor()}}
	}
	if k < 2 && r.IntN(30) == 0 {
		op.Limits = slices.Insert(op.Limits, 0, storage.PrepaidLimit(10))
	}
	if k%4 < 2 {
		op.Thresholds = []int64{10, 50, 80, 100, 150}
	}
	if k%3 == 0 {
		op.Lockout = []int64{100_000, 700_000}
	}
	switch n := r.IntN(100); {
	case n < 1:
		op.Kind = storage.Reset
	case n < 3:
		op.Kind = storage.Unblock
	case n < 5:
		op.Kind, op.Penalty.BlockedUntil = storage.Block, s.now+r.Int64N(500_000)
	case n < 15:
		op.Kind = storage.Peek
	case n < 17:
		op.Kind = storage.Grant
		for i := range op.Limits {
			if op.Limits[i].Algorithm <= storage.Sliding {
				op.Changes = append(op.Changes, storage.Change{Limit: &op.Limits[i], Amount: 1 + r.Int64N(9)})
			}
		}
	case n < 45:
		s.adjust(key, &op)
	}
	if op.Kind == storage.Take && op.Limits[0].IsPrepaid() { // as when a purse is filled
		op.Lockout, op.Thresholds = nil, nil
	}
	if s.adopts && op.Kind >= storage.Unblock {
		op.Seal = s.now + r.Int64N(2e6)
	}
	return key, op
}

func (s *Source) adjust(key string, op *storage.Op) {
	r := s.random
	op.Kind, op.Guessed = storage.Adjust, r.IntN(3) == 0
	if s.adopts && r.IntN(5) == 0 {
		op.Kind = storage.Adopt
	}
	if r.IntN(10) == 0 {
		op.Penalty = storage.Penalty{LockedUntil: s.now + r.Int64N(300_000), Lockouts: 1 + r.Int64N(2), Offending: true}
	}
	for i := range op.Limits {
		limit := &op.Limits[i]
		for range r.IntN(3) {
			change := storage.Change{Limit: limit, Amount: r.Int64N(9) - 5}
			for _, taken := range s.marks[key] {
				if taken.Limit.ID == limit.ID && r.IntN(4) == 0 {
					change.Mark = taken.Mark
				}
			}
			if op.Kind == storage.Adopt {
				change.Amount = 1 + r.Int64N(4)
			}
			op.Changes = append(op.Changes, change)
		}
	}
}

// Note keeps the Marks of a take, for later refunds.
func (s *Source) Note(key string, op *storage.Op, res *storage.Result) {
	for _, u := range res.Usages {
		if op.Kind == storage.Take && res.Allowed {
			recent := s.marks[key]
			s.marks[key] = append(recent[max(len(recent)-40, 0):], storage.Change{Limit: u.Limit, Mark: u.Mark})
		}
	}
}

// Describe returns the same text for records that differ only in the order of their counts.
func Describe(state storage.State) string {
	var record storage.Record
	if err := record.Decode(state); err != nil {
		return err.Error()
	}
	slices.SortFunc(record.Counts, func(a, b storage.Count) int { return cmp.Compare(a.ID, b.ID) })
	return fmt.Sprintf("%#v", record)
}

// Compare runs the same operations through each of counters, and wants storage.Apply's answers.
func Compare(t *testing.T, steps int, counters map[string]storage.Counter) {
	// Stores delete keys by the real clock. So ours starts ahead of it, and no store waits for another.
	start := time.Now().Add(time.Hour).UnixMicro()
	for name, counter := range counters {
		ops, states := New(3, start, false), map[string]storage.State{}
		for step := range steps {
			key, op := ops.Next()
			var want storage.Result
			states[key], want = storage.Apply(states[key], op)
			ops.Note(key, &op, &want)
			if got, err := counter.Apply(t.Context(), key, op); err != nil || figures(got) != figures(want) {
				t.Fatalf("%s, step %d, %+v:\ngot  %s, %v\nwant %s", name, step, op, figures(got), err, figures(want))
			}
		}
	}
}

func figures(res storage.Result) string {
	text := fmt.Sprintf("allowed %v, blocked %v", res.Allowed, res.Blocked)
	for _, u := range res.Usages {
		text += fmt.Sprintf("; %d used, %d remaining of %d, wait %d, reported %d", u.Used, u.Remaining, u.Size, u.Wait, u.To)
	}
	return text
}
