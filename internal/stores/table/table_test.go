package table

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/limiter/limiter/storage"
)

const t0 = 1_800_000_000_000

// take has its times in milliseconds. Its Usage is that of the first window.
func take(t *Table, hash uint64, now int64, windows ...int64) storage.Usage {
	op := storage.Op{Cost: 1, At: now * 1000}
	for i, window := range windows {
		op.Limits = append(op.Limits, storage.Limit{ID: uint32(i), Max: 3, Window: window * 1000})
	}
	var res storage.Result
	_ = t.Apply(hash, &op, new(storage.Record), &res)
	return res.Usages[0]
}

func (t *Table) size() (keys, cells int) {
	for i := range t.shards {
		_ = t.lock(i, true)
		keys, cells = keys+int(t.shards[i].keys), cells+len(t.shards[i].cells)
		t.unlock(i)
	}
	return keys, cells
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
				for _, h := range hashes(1, n) { // however many limits each has
					if got := take(table, h, t0, []int64{1000, 3000, 2000}[:1+h%3]...).Remaining; got != want {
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
			if take(table, h, t0+2, 60_000).Fits {
				t.Fatal("the flood freed a refused client, want it still refused")
			}
		}
		for _, h := range hashes(4, 100) {
			if take(table, h, t0+2, 60_000); take(table, h, t0+2, 60_000).Remaining != 1 {
				t.Fatal("a newcomer is not counted, want 1 remaining after its second take")
			}
		}
		for _, h := range busy {
			if take(table, h, t0+2, 60_000).Remaining != 0 {
				t.Fatal("a key with two hits went before keys with one, want it kept")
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
				t.Fatal("a live key went before an expired one, want it kept")
			}
		}
	})
	t.Run("NewcomersCountWhenAllAreRefused", func(t *testing.T) {
		table := newTable(t, 50)
		for _, h := range hashes(1, 500) {
			for i := range 4 {
				if take(table, h, t0, 60_000).Fits != (i < 3) {
					t.Fatalf("request %d: want only the first three admitted", i)
				}
			}
		}
	})
	t.Run("ChurnMatchesAMap", func(t *testing.T) {
		table, states := newTable(t, 4096), map[uint64]storage.State{}
		r, keys := rand.New(rand.NewPCG(5, 5)), hashes(5, 3000)
		steps := int64(200_000)
		if testing.Short() {
			steps /= 10
		}
		for i := range steps {
			h := keys[r.IntN(1+int(i/20%3000))]
			op := storage.Op{Cost: 1, At: (t0 + i/4) * 1000, Lockout: []int64{5000}[:h%11/10]}
			for id := range uint32(4) {
				if id == 0 || r.IntN(3) == 0 {
					op.Limits = append(op.Limits, storage.Limit{ID: id, Algorithm: storage.Sliding * storage.Algorithm(id%2), Max: 3, Window: 1000 + int64(h>>id%3000)*1000})
				}
			}
			if r.IntN(10) == 0 {
				op.Kind = storage.Reset
			}
			var want storage.Result
			got := storage.Result{Usages: make([]storage.Usage, len(op.Limits))}
			states[h], want = storage.Apply(states[h], op)
			if table.shared == nil {
				table.Answer(h, &op, new(storage.Record), &got)
			} else {
				_ = table.Apply(h, &op, new(storage.Record), &got)
			}
			if !slices.EqualFunc(got.Usages, want.Usages, func(a, b storage.Usage) bool { return a.Fits == b.Fits && a.Used == b.Used && a.Wait == b.Wait }) {
				t.Fatalf("step %d: got %+v, want %+v", i, got, want)
			}
		}
		if keys, _ := table.size(); table.totals.keys.Load() != int64(keys) {
			t.Errorf("%d keys are counted as %d, want the same number", keys, table.totals.keys.Load())
		}
	})
}

func TestAKeyTakesAtMost64Bytes(t *testing.T) {
	table := NewTable(1 << 20)
	for i, h := range hashes(1, 1<<20) {
		take(table, h, t0, 1000)
		if i >= 20_000 && i%5000 == 0 {
			if _, cells := table.size(); cells*int(reflect.TypeFor[cell]().Size()) > 64*i {
				t.Fatalf("%d keys take %d cells, want at most 64 bytes for a key", i, cells)
			}
		}
	}
}

func TestTableGivesMemoryBack(t *testing.T) {
	table := NewTable(1 << 20)
	for _, h := range hashes(1, 100_000) {
		take(table, h, t0, 1000)
	}
	take(table, 1, t0+2000, 1000)
	if keys, cells := table.size(); keys != 1 || cells > 1000 {
		t.Errorf("one request after all expired: %d keys in %d cells, want 1 key in at most 1000", keys, cells)
	}

	for i, h := range hashes(2, 100_000) {
		take(table, h, t0+2000, []int64{1000, 60_000}[i%100/99])
	}
	for range maxShards {
		take(table, 1, t0+4000, 1000)
	}
	if keys, cells := table.size(); keys != 1001 || cells > 4000 {
		t.Errorf("after most expired: %d keys in %d cells, want 1001 keys in at most 4000", keys, cells)
	}
}
