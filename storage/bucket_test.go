package storage

import (
	"math/rand/v2"
	"testing"
)

// The manual's bound: whatever is given back, what stays charged of the takes in any
// stretch of time is at most Burst plus the refill.
func TestABucketKeepsItsBoundThroughRefunds(t *testing.T) {
	type take struct {
		at, kept int64
		mark     Mark
	}
	limit := Limit{Algorithm: Bucket, Max: 1, Window: second, Burst: 100}
	var refunded float64
	for seed := range uint64(300) {
		r, now := rand.New(rand.NewPCG(seed, 3)), int64(t0)
		var record Record
		var takes, open []*take
		for range 200 {
			now += r.Int64N(1 + []int64{0, 0, 5, 60}[r.IntN(4)]*second)
			op, res := Op{At: now, Cost: 1 + r.Int64N(60), Limits: []Limit{limit}}, Result{}
			if i := r.IntN(2*len(open) + 1); i < len(open) {
				settled, back := open[i], 1+r.Int64N(open[i].kept)
				open, settled.kept = append(open[:i], open[i+1:]...), settled.kept-back
				record.Apply(&Op{Kind: Adjust, At: now, Changes: []Change{{&limit, -back, settled.mark}}}, &res)
			} else if record.Apply(&op, &res); res.Allowed {
				taken := &take{now, op.Cost, res.Usages[0].Mark}
				takes, open, refunded = append(takes, taken), append(open, taken), max(refunded, taken.mark.Returned)
			}
		}
		for i, first := range takes {
			var kept int64
			for _, last := range takes[i:] {
				if kept += last.kept; kept*second > limit.Burst*second+last.at-first.at {
					t.Fatalf("seed %d: %d tokens were kept within %d µs, want no more than the burst and the refill", seed, kept, last.at-first.at)
				}
			}
		}
	}
	if refunded == 0 {
		t.Error("nothing was given back, want the model to include refunds")
	}
}
