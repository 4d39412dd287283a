package storagetest

import (
	"math/rand/v2"
	"slices"

	"github.com/limiter/limiter/core"
	"github.com/limiter/limiter/storage"
)

// timeline applies random operations to a model and to the Counter.
type timeline struct {
	*client
	random  *rand.Rand
	model   model
	hits    []hit
	blocked int64 // until
}

type hit struct {
	cost   int64
	mark   storage.Mark
	refund func(now int64)
}

func randomTimelines(c *client) {
	for seed := range uint64(25) {
		r := rand.New(rand.NewPCG(seed, 1))
		limit := storage.Limit{Algorithm: storage.Algorithm(seed % 5), Max: 1 + r.Int64N(12), Window: (500 + r.Int64N(60_000)) * 1000}
		switch limit.Algorithm {
		case storage.Bucket:
			limit.Burst = 1 + r.Int64N(12)
		case storage.Calendar:
			limit.Period, limit.Window = core.Day, 24*60*minute
		}
		c.start(limit)
		t := &timeline{client: c, random: r, model: modelOf(limit)}
		for step := range 60 {
			t.now += r.Int64N(1 + limit.Window*[]int64{0, 1, 1, 2, 4, 10, 50}[r.IntN(7)]/20)
			if a := t.step(); a.Remaining != t.left() {
				c.Fatalf("%+v, seed %d, step %d: got %v; want %d remaining", limit, seed, step, a, t.left())
			}
		}
	}
}

func (t *timeline) left() int64 {
	if t.now < t.blocked {
		return 0
	}
	return t.model.left(t.now)
}

func (t *timeline) step() answer {
	switch n := t.random.IntN(24); {
	case n == 0:
		t.model, t.hits, t.blocked = modelOf(t.limit), nil, 0
		return t.do(reset)
	case n < 3:
		return t.do(peek)
	case n == 3:
		length := 1 + t.random.Int64N(t.limit.Window)
		t.blocked = max(t.blocked, t.now+length)
		return t.do(t.blockFor(length))
	case n == 4:
		cost := 3 + t.random.Int64N(10)
		t.model.add(t.now, cost)
		return t.do(t.change(cost, storage.Mark{}))
	case n < 11 && len(t.hits) > 0:
		return t.giveBack(t.limit.Algorithm == storage.InFlight && n < 8)
	}
	return t.take(t.limit.CostOf(t.random.Int64N(5)))
}

// giveBack refunds a recent hit, or renews it.
func (t *timeline) giveBack(renew bool) answer {
	i := len(t.hits) - 1 - t.random.IntN(min(len(t.hits), 4))
	h := t.hits[i]
	h.refund(t.now)
	op := t.change(-h.cost, h.mark)
	if !renew {
		t.hits = slices.Delete(t.hits, i, i+1)
		return t.do(op)
	}
	op.Changes = append(op.Changes, t.change(h.cost, storage.Mark{}).Changes...)
	a := t.do(op)
	t.hits[i] = hit{h.cost, a.Mark, t.model.add(t.now, h.cost)}
	return a
}

func (t *timeline) fits(cost int64) bool { return cost <= t.left() && t.now >= t.blocked }

func (t *timeline) take(cost int64) answer {
	a := t.do(take(cost))
	if a.Allowed != t.fits(cost) {
		t.Fatalf("%+v: take %d with %d left: got %v", t.limit, cost, t.left(), a)
	}
	if !a.Allowed && a.CanFit(cost) && t.limit.Algorithm != storage.InFlight {
		// Refused just before the time it was told, and admitted at it.
		t.now += a.Wait - 1
		if t.fits(cost) {
			t.Fatalf("%+v: got %v, which is longer than it need be", t.limit, a)
		}
		t.refused(cost, 1)
		t.now++
		a = t.admitted(cost, t.left()-cost)
	}
	if a.Allowed && cost > 0 {
		t.hits = append(t.hits, hit{cost, a.Mark, t.model.add(t.now, cost)})
	}
	return a
}
