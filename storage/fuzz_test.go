package storage

import (
	"testing"

	"github.com/limiter/limiter/internal/format"
)

const t0 = 1_800_000_000_000

func FuzzStoredValue(f *testing.F) {
	const most = format.MaxCount
	f.Add(format.Encode(format.State{End: t0 + 500, Count: 2, Previous: 7}), uint8(1), int64(5), int64(1))
	f.Add(format.Encode(format.State{End: most, Count: most, Previous: blockMark - 1}), uint8(1), int64(most), int64(3))
	f.Add(format.Encode(format.State{End: t0 + 9, Count: 2, Previous: blockMark + t0 + 5}), uint8(2), int64(5), int64(1))
	f.Add(format.Encode(format.State{End: -1, Count: -1}), uint8(0), int64(1), int64(1))
	f.Add(format.Encode(format.State{End: most, Count: most}), uint8(4*Block), int64(most), int64(1))
	f.Add(format.Encode(format.State{End: t0 + 9, Count: 2, Previous: blockMark}), uint8(0), int64(5), int64(1))
	f.Add(format.Encode(format.State{End: 4556583152398384, Count: 52983525027888, Previous: 1 << 45}), uint8(6), int64(5), int64(8))
	f.Add([]byte("\x83\xa8currHits\x01"), uint8(3), int64(1), int64(1))
	f.Fuzz(func(t *testing.T, stored []byte, shape uint8, limit, cost int64) {
		state, ours := format.Decode(stored)
		if !ours || len(stored) == 0 || limit < 0 || cost < 0 {
			return
		}
		if string(format.Encode(state)) != string(stored) {
			t.Fatalf("%x came back as %x", stored, format.Encode(state))
		}
		op := Op{Kind: Kind(shape / 4 % 7), Sliding: shape%4 == 1, InFlight: shape%4 == 3, Max: limit, Cost: cost, Window: 60_000, Now: t0, Charged: t0 + 500}
		if shape%4 == 2 {
			op.Max, op.Burst = min(limit, MaxBucket), min(limit, MaxBucket/op.Window)
		}
		next, res := Apply(State(state), op)
		if _, ours := format.Decode(format.Encode(format.State(next))); !ours || res.Remaining < 0 || res.Remaining > limit || !res.Allowed && res.RetryIn < 1 {
			t.Fatalf("%+v and %+v gave %+v and %+v", state, op, next, res)
		}
	})
}
