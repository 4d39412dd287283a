package table

import (
	"math/rand/v2"
	"testing"

	"github.com/limiter/limiter/storage"
)

const t0 = 1_800_000_000_000

func take(t *Table, hash uint64, now, window int64) storage.Result {
	var res storage.Result
	_ = t.Count(hash, &storage.Op{Max: 3, Cost: 1, Window: window, Now: now}, &res)
	return res
}

func (t *Table) size() (keys, slots int) {
	for i := range t.shards {
		_ = t.lock(i, true)
		keys, slots = keys+t.shards[i].used, slots+len(t.shards[i].slots)
		t.unlock(i)
	}
	return keys, slots
}

func hashes(seed uint64, n int) []uint64 {
	r, all := rand.New(rand.NewPCG(seed, 2)), make([]uint64, n)
	for i := range all {
		all[i] = r.Uint64()
	}
	return all
}

func private(_ *testing.T, maxKeys int) *Table { return NewTable(maxKeys) }

func TestTableBounds(t *testing.T) { testBounds(t, private) }

func testBounds(t *testing.T, newTable func(*testing.T, int) *Table) {
	t.Run("HoldsMaxKeysExactly", func(t *testing.T) {
		for _, n := range []int{1, 2, 7, 100, 2048, 50_000} {
			table := newTable(t, n)
			for want := int64(2); want >= 0; want-- {
				for _, h := range hashes(1, n) {
					if got := take(table, h, t0, 1000).Remaining; got != want {
						t.Fatalf("MaxKeys %d: %d remaining, want %d", n, got, want)
					}
				}
			}
		}
	})
	t.Run("Flood", func(t *testing.T) {
		const n = 8192
		table, refused, busy := newTable(t, n), hashes(1, n/2), hashes(2, 20)
		for range 4 {
			for _, h := range refused {
				take(table, h, t0, 60_000)
			}
		}
		for _, h := range append(busy, busy...) {
			take(table, h, t0, 60_000)
		}
		for _, h := range hashes(3, 10*n) {
			take(table, h, t0+1, 60_000)
		}
		if keys, _ := table.size(); keys != n || table.totals.keys.Load() != n {
			t.Errorf("%d keys, counted as %d, want %d", keys, table.totals.keys.Load(), n)
		}
		for _, h := range refused {
			if take(table, h, t0+2, 60_000).Allowed {
				t.Fatal("the flood freed a refused client")
			}
		}
		for _, h := range hashes(4, 100) {
			if take(table, h, t0+2, 60_000); take(table, h, t0+2, 60_000).Remaining != 1 {
				t.Fatal("a newcomer is not counted")
			}
		}
		for _, h := range busy {
			if take(table, h, t0+2, 60_000).Remaining != 0 {
				t.Fatal("a key with two hits went before keys with one")
			}
		}
	})
	t.Run("ExpiredGoFirst", func(t *testing.T) {
		table, keys := newTable(t, 4), hashes(1, 5)
		for range 4 {
			take(table, keys[0], t0, 10) // refused, but soon over
		}
		for _, h := range keys[1:4] {
			take(table, h, t0, 60_000)
		}
		take(table, keys[4], t0+10, 60_000)
		for _, h := range keys[1:] {
			if take(table, h, t0+10, 60_000).Remaining != 1 {
				t.Fatal("a live key went before an expired one")
			}
		}
	})
	t.Run("NewcomersCountWhenAllAreRefused", func(t *testing.T) {
		table := newTable(t, 50)
		for _, h := range hashes(1, 500) {
			for i := range 4 {
				if take(table, h, t0, 60_000).Allowed != (i < 3) {
					t.Fatalf("request %d", i)
				}
			}
		}
	})
	t.Run("ChurnMatchesAMap", func(t *testing.T) {
		table, states := newTable(t, 4096), map[uint64]storage.State{}
		r, keys := rand.New(rand.NewPCG(5, 5)), hashes(5, 3000)
		for i := range int64(200_000) {
			h := keys[r.IntN(1+int(i/20%3000))]
			op := storage.Op{Max: 3, Cost: 1, Window: 1 + int64(h%3000), Sliding: h%7 == 0, Now: t0 + i/4}
			if r.IntN(10) == 0 {
				op.Kind = storage.Reset
			}
			var got, want storage.Result
			states[h], want = storage.Apply(states[h], op)
			if _ = table.Count(h, &op, &got); got != want {
				t.Fatalf("step %d: got %+v, want %+v", i, got, want)
			}
		}
	})
}

func TestTableGivesMemoryBack(t *testing.T) {
	table := NewTable(1 << 20)
	for _, h := range hashes(1, 100_000) {
		take(table, h, t0, 1000)
	}
	if _, slots := table.size(); slots*32 > 60*100_000 {
		t.Errorf("%d bytes a key", slots*32/100_000)
	}
	take(table, 1, t0+2000, 1000)
	if keys, slots := table.size(); keys != 1 || slots > 1000 {
		t.Errorf("one request after all expired: %d keys in %d slots", keys, slots)
	}

	for i, h := range hashes(2, 100_000) {
		take(table, h, t0+2000, []int64{1000, 60_000}[i%100/99])
	}
	for range maxShards {
		take(table, 1, t0+4000, 1000)
	}
	if keys, slots := table.size(); keys != 1001 || slots > 4000 {
		t.Errorf("after most expired: %d keys in %d slots", keys, slots)
	}
}
