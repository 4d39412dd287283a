// Package legacy carries stored format 1 over. Its keys are hashed, so a count can
// be found only when its key is next used. It is then added to the key's record,
// which notes that, and is left to expire.
package legacy

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/ledger"
	"github.com/limiter/limiter/storage"
)

const (
	searchAfterFind    = 10 * time.Minute
	searchAfterFailure = time.Minute
	// mostSeen bounds the memory of a Store to about 10 MB. What it forgets is only read again.
	mostSeen = 1 << 19
	// sealFor is as long as a calendar limit lasts. A reset cannot read the counts of limits that it does not know.
	sealFor = 367 * day
)

// Store is what is known of the old keys in one store.
type Store struct {
	batcher *batch.Batcher
	search  func(context.Context) (bool, error) // nil if keys cannot be listed

	gone       atomic.Bool
	nextSearch atomic.Int64 // Unix milliseconds

	mu   sync.Mutex
	seen map[uint64]struct{} // the keys and limits that have been looked for
}

// NewStore returns a Store that looks back until search has found no old key.
func NewStore(batcher *batch.Batcher, search func(context.Context) (bool, error)) *Store {
	return &Store{batcher: batcher, search: search}
}

// Gone reports whether the store is known to have no old keys.
func (s *Store) Gone() bool { return s.gone.Load() }

func (s *Store) searchIfDue() {
	due := s.nextSearch.Load()
	if s.search == nil || time.Now().UnixMilli() < due || !s.nextSearch.CompareAndSwap(due, math.MaxInt64) {
		return
	}
	go func() {
		switch found, err := s.search(context.Background()); {
		case err != nil:
			s.nextSearch.Store(time.Now().Add(searchAfterFailure).UnixMilli())
		case found:
			s.nextSearch.Store(time.Now().Add(searchAfterFind).UnixMilli())
		default:
			s.mu.Lock()
			defer s.mu.Unlock()
			s.seen = nil
			s.gone.Store(true)
		}
	}()
}

// Reader looks back for one limiter.
type Reader struct {
	*Store
	Namer   *Namer
	Prefix  string
	Timeout time.Duration
	// Defaults are the Config's limits. A limiter that had just one kept blocks in its value.
	Defaults []storage.Limit
}

// Prepare comes before a step. It adopts what format 1 holds for the step's key and
// limits, or has a reset seal that off. After an error, the step must not be sent.
func (r *Reader) Prepare(step *ledger.Step) batch.Answer {
	r.searchIfDue()
	var failure batch.Answer
	switch kind := step.Op.Kind; {
	case kind == storage.Reset || kind == storage.Unblock:
		failure = r.seal(step)
	case kind <= storage.Peek && !r.hasSeen(step):
		failure = r.adopt(step)
	}
	return batch.Answer{Err: failure.Err, Reported: failure.Reported}
}

func (r *Reader) seal(step *ledger.Step) batch.Answer {
	_, lastEnd, failure := r.read(step)
	if failure.Err == nil {
		step.Op.Seal = max(step.Op.At+sealFor, lastEnd)
	}
	return failure
}

func (r *Reader) adopt(step *ledger.Step) batch.Answer {
	op, _, answer := r.read(step)
	if answer.Err == nil && (len(op.Changes) > 0 || op.Penalty != storage.Penalty{}) {
		call := &batch.Call{Key: step.Key, Op: op}
		r.batcher.Do(r.Timeout, call)
		answer = call.Answer
	}
	if answer.Err == nil {
		r.noteSeen(step)
	}
	return answer
}

// read returns the operation that adopts a key's old values, and when the last of them ends.
func (r *Reader) read(step *ledger.Step) (adopt storage.Op, lastEnd int64, failure batch.Answer) {
	limits := slices.DeleteFunc(slices.Clone(step.Op.Limits), func(l storage.Limit) bool { return l.Algorithm == storage.Unlimited })
	if len(r.Defaults) == 1 || len(limits) == 0 {
		for _, usual := range r.Defaults {
			if !slices.ContainsFunc(limits, func(l storage.Limit) bool { return l.ID == usual.ID }) {
				limits = append(limits, usual)
			}
		}
	}
	peek := storage.Op{Kind: storage.Peek, At: step.Op.At}
	calls := []*batch.Call{{Key: Stored(r.Namer.guard(step.Plain), r.Prefix), Op: peek}}
	for i := range limits {
		calls = append(calls, &batch.Call{Key: Stored(r.Namer.Hash(step.Plain, &limits[i]), r.Prefix), Op: peek})
	}
	r.batcher.DoAll(calls, r.Timeout)

	adopt = storage.Op{Kind: storage.Adopt, At: step.Op.At}
	for i, call := range calls {
		if call.Err != nil {
			return adopt, 0, call.Answer
		}
		old := decode(call.Found)
		lastEnd = max(lastEnd, old.end, old.blockedUntil)
		if i == 0 {
			adopt.Penalty = old.guardPenalty()
			continue
		}
		adopt.Penalty.Lengthen(storage.Penalty{BlockedUntil: old.blockedUntil})
		for _, change := range old.changes(&limits[i-1]) {
			adopt.Changes, lastEnd = append(adopt.Changes, change), max(lastEnd, change.Ends())
		}
	}
	return adopt, min(lastEnd, storage.MaxCount), failure
}

// seenAs stands for a key under some limits.
func seenAs(step *ledger.Step) uint64 {
	sum := step.Local
	for i := range step.Op.Limits {
		sum = (sum ^ uint64(step.Op.Limits[i].ID)) * 0x9e3779b97f4a7c15
	}
	return sum
}

func (s *Store) hasSeen(step *ledger.Step) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, seen := s.seen[seenAs(step)]
	return seen
}

func (s *Store) noteSeen(step *ledger.Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seen == nil || len(s.seen) == mostSeen {
		s.seen = map[uint64]struct{}{}
	}
	s.seen[seenAs(step)] = struct{}{}
}
