package storage

import (
	"testing"

	"github.com/limiter/limiter/internal/format"
)

const t0 = 1_800_000_000_000

func FuzzStoredValue(f *testing.F) {
	f.Add(format.Encode(format.State{End: t0 + 500, Count: 2, Previous: 7}), true, int64(5), int64(1))
	f.Add(format.Encode(format.State{End: format.MaxCount, Count: format.MaxCount, Previous: format.MaxCount}), true, int64(format.MaxCount), int64(3))
	f.Add(format.Encode(format.State{End: -1, Count: -1, Previous: 0}), false, int64(1), int64(1))
	f.Add([]byte("\x83\xa8currHits\x01"), false, int64(1), int64(1))
	f.Fuzz(func(t *testing.T, stored []byte, sliding bool, limit, cost int64) {
		state, ours := format.Decode(stored)
		if !ours || len(stored) == 0 || limit < 0 || cost < 0 {
			return
		}
		if string(format.Encode(state)) != string(stored) {
			t.Fatalf("%x came back as %x", stored, format.Encode(state))
		}
		op := Op{Sliding: sliding, Max: limit, Cost: cost, Window: 60_000, Now: t0}
		next, res := Apply(State(state), op)
		if _, ours := format.Decode(format.Encode(format.State(next))); !ours || res.Remaining < 0 || res.Remaining > limit ||
			res.ResetIn < 1 || res.ResetIn > op.Window || !res.Allowed && (res.RetryIn < 1 || res.RetryIn > 2*op.Window) {
			t.Fatalf("%+v gave %+v and %+v", state, next, res)
		}
	})
}
