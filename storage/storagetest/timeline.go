package storagetest

import (
	"cmp"
	"math/rand/v2"
	"slices"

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

type hit struct{ cost, charged int64 }

func randomTimelines(c *client) {
	for seed := range uint64(25) {
		r := rand.New(rand.NewPCG(seed, 1))
		op := storage.Op{Max: 1 + r.Int64N(12), Window: 500 + r.Int64N(minute)}
		switch seed % 5 {
		case 1:
			op.Sliding = true
		case 2:
			op.Burst = 1 + r.Int64N(12)
		case 3:
			op.KeepsEnd, op.Ends = true, 1
		case 4:
			op.InFlight = true
		}
		c.start(op)
		t := &timeline{client: c, random: r, model: modelOf(op)}
		for step := range 60 {
			t.pass(r.Int64N(1 + op.Window*[]int64{0, 1, 1, 2, 4, 10, 50}[r.IntN(7)]/20))
			if res, kind := t.step(); res.Remaining != t.left() {
				c.Fatalf("%+v, seed %d, step %d, operation %d: got %+v, want %d remaining", op, seed, step, kind, res, t.left())
			}
		}
	}
}

func (t *timeline) pass(ms int64) {
	t.op.Now += ms
	if t.op.Ends != 0 {
		t.op.Ends = endOfPeriod(t.op.Now, t.op.Window)
	}
}

func (t *timeline) left() int64 {
	if t.op.Now < t.blocked {
		return 0
	}
	return t.model.left(t.op.Now)
}

func (t *timeline) step() (storage.Result, storage.Kind) {
	now, cost := t.op.Now, 1+t.random.Int64N(4)
	switch n := t.random.IntN(24); {
	case n == 0:
		t.model, t.hits, t.blocked = modelOf(t.op), nil, 0
		return t.do(storage.Reset, 1, 0), storage.Reset
	case n < 3:
		return t.do(storage.Peek, 1, 0), storage.Peek
	case now < t.blocked:
	case n == 3 && !t.op.InFlight:
		t.blocked = now + 1 + t.random.Int64N(t.op.Window)
		t.model.skipTo(t.blocked)
		return t.do(storage.Block, 0, t.blocked), storage.Block
	case n == 4:
		charged := t.model.add(now, 3*cost)
		return t.do(storage.Charge, 3*cost, charged), storage.Charge
	case n < 11 && len(t.hits) > 0:
		return t.giveBack(t.op.InFlight && n < 8)
	}
	return t.take(t.random.Int64N(5)), storage.Take
}

// giveBack refunds a recent hit, or renews it.
func (t *timeline) giveBack(renew bool) (storage.Result, storage.Kind) {
	i := len(t.hits) - 1 - t.random.IntN(min(len(t.hits), 4))
	h := t.hits[i]
	if renew && h.charged > t.op.Now {
		return t.do(storage.Renew, h.cost, h.charged), storage.Renew // too early to change anything
	}
	t.model.refund(t.op.Now, h.cost, h.charged)
	if renew {
		t.hits[i].charged = t.model.add(t.op.Now, h.cost)
		return t.do(storage.Renew, h.cost, h.charged), storage.Renew
	}
	t.hits = slices.Delete(t.hits, i, i+1)
	return t.do(storage.Refund, h.cost, h.charged), storage.Refund
}

func (t *timeline) take(cost int64) storage.Result {
	res := t.do(storage.Take, cost, 0)
	if res.Allowed != (cost <= t.left() && t.op.Now >= t.blocked) {
		t.Fatalf("%+v: take %d with %d left: got %+v", t.op, cost, t.left(), res)
	}
	canFit := cost <= cmp.Or(t.op.Burst, t.op.Max)
	if !res.Allowed && t.op.InFlight && res.RetryIn != second {
		t.Fatalf("%+v: the wait for a slot is not a second", res)
	}
	if !res.Allowed && canFit && !t.op.InFlight {
		// Refused just before the time it was told, and admitted at it.
		t.pass(res.RetryIn - 1)
		if cost <= t.left() && t.op.Now >= t.blocked {
			t.Fatalf("%+v, %+v: the wait is longer than it need be", t.op, res)
		}
		t.refused(cost, 1)
		t.pass(1)
		res = t.admitted(cost, t.left()-cost)
	}
	if res.Allowed && cost > 0 {
		t.hits = append(t.hits, hit{cost, t.model.add(t.op.Now, cost)})
		if charged := t.hits[len(t.hits)-1].charged; res.State.End != charged || !t.op.InFlight && res.ResetIn != charged-t.op.Now {
			t.Fatalf("%+v: got %+v, want it to end at %d", t.op, res, charged)
		}
	}
	return res
}
