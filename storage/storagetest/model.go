package storagetest

import (
	"math/rand/v2"
	"slices"

	"github.com/limiter/limiter/storage"
)

// model is the rule in its plainest form: a list of hits, each in a window.
// It shares nothing with storage.Apply.
type model struct {
	storage.Op
	hits []hit
	end  int64 // of the last window that was written to
}

type hit struct{ end, cost int64 }

func (m *model) usedIn(end int64) (used int64) {
	for _, h := range m.hits {
		if h.end == end {
			used += h.cost
		}
	}
	return used
}

// view returns the end of the window that holds now, and what is left then.
func (m *model) view(now int64) (end, left int64) {
	switch {
	case now < m.end:
		end = m.end
	case m.Sliding && now < m.end+m.Window && m.usedIn(m.end) > 0:
		end = m.end + m.Window
	default:
		return now + m.Window, m.Max
	}
	used := m.usedIn(end)
	if m.Sliding {
		used += m.usedIn(end-m.Window) * (end - now) / m.Window
	}
	return end, max(m.Max-used, 0)
}

func randomTimelines(c *client) {
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 1))
		c.start(storage.Op{Sliding: seed%2 == 1, Max: 1 + r.Int64N(12), Window: 500 + r.Int64N(minute)})
		m := &model{Op: c.op}
		for step := range 80 {
			c.op.Now += r.Int64N(1 + c.op.Window*[]int64{0, 1, 1, 2, 4, 10, 50}[r.IntN(7)]/20)
			res, kind := m.step(c, r)
			end, left := m.view(c.op.Now)
			if res.Remaining != left || res.ResetIn != end-c.op.Now {
				c.Fatalf("seed %d, step %d, operation %d: got %+v, want %d remaining for %d ms", seed, step, kind, res, left, end-c.op.Now)
			}
		}
	}
}

// step applies one random operation to the model and to the Counter.
func (m *model) step(c *client, r *rand.Rand) (storage.Result, storage.Kind) {
	switch n := r.IntN(20); {
	case n == 0:
		m.hits, m.end = nil, 0
		return c.do(storage.Reset, 1, 0), storage.Reset
	case n < 3:
		return c.do(storage.Peek, 1, 0), storage.Peek
	case n < 6 && len(m.hits) > 0:
		i := len(m.hits) - 1 - r.IntN(min(len(m.hits), 4))
		h := m.hits[i]
		if end, _ := m.view(c.op.Now); h.end == end || m.Sliding && h.end == end-m.Window {
			m.end = end
		}
		m.hits = slices.Delete(m.hits, i, i+1)
		return c.do(storage.Refund, h.cost, h.end), storage.Refund
	}
	cost := r.Int64N(5)
	end, left := m.view(c.op.Now)
	res := c.do(storage.Take, cost, 0)
	if res.Allowed != (cost <= left) {
		c.Fatalf("take %d with %d left: got %+v", cost, left, res)
	}
	if !res.Allowed && cost <= m.Max {
		// Refused just before the time it was told, and admitted at it.
		c.op.Now += res.RetryIn - 1
		if _, left := m.view(c.op.Now); cost <= left {
			c.Fatalf("%+v: the wait is longer than it need be", res)
		}
		c.refused(cost, 1)
		c.op.Now++
		end, left = m.view(c.op.Now)
		res = c.admitted(cost, left-cost)
	}
	if res.Allowed && cost > 0 {
		m.hits, m.end = append(m.hits, hit{end, cost}), end
	}
	return res, storage.Take
}
