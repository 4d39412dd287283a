package simulation

import (
	"maps"
	"strconv"
	"sync"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/standalone"
)

var thresholds = []int{25, 50, 100}

// notices is what OnThreshold has been told, on all the instances.
type notices struct {
	mu      sync.Mutex
	told    map[notice]bool
	mayLack [keys]bool // because a call was in doubt
}

type notice struct {
	key, percent int
	periodEnds   time.Time
}

func noticeOf(in *instance, key, percent int, res standalone.Result) notice {
	return notice{key, percent, in.now().Add(res.Reset).Round(10 * time.Minute)}
}

// add wants each threshold told at most once, and never early.
func (n *notices) add(s *simulation, in *instance, passed standalone.Threshold) {
	n.mu.Lock()
	defer n.mu.Unlock()
	key, _ := strconv.Atoi(passed.Value)
	told := noticeOf(in, key, passed.Percent, passed.Result)
	if n.told[told] || passed.Key != keyOf(key) || passed.Used*100 < passed.Percent*passed.Limit {
		s.Errorf("instance %d was told %+v; told before: %v", in.number, passed, n.told[told])
	}
	if n.told == nil {
		n.told = map[notice]bool{}
	}
	n.told[told] = true
}

// wantTold follows a take.
func (n *notices) wantTold(s *simulation, in *instance, key int) {
	results, err := in.Inspect(s.Context(), keyOf(key), in.plan(key)...)
	testserver.Must(s, err)
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, r := range in.rules(key) {
		for _, percent := range thresholds {
			if res := results[i]; r.Period == 0 || res.Used*100 < percent*res.Limit || n.mayLack[key] {
				continue
			} else if !n.told[noticeOf(in, key, percent, res)] {
				s.Fatalf("key %d has %+v, and nobody was told of %d%%", key, res, percent)
			}
			s.seen["a threshold"]++
		}
	}
}

func (n *notices) doubt(key int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.mayLack[key] = true
}

// forget follows a reset.
func (n *notices) forget(key int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.told, func(told notice, _ bool) bool { return told.key == key })
	n.mayLack[key] = false
}
