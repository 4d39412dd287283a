package table

import (
	"crypto/rand"
	"errors"
	"os/exec"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/stores/shm"
	"github.com/limiter/limiter/storage"
)

func openShared(t *testing.T, name string, maxKeys int, changed func(error)) *Table {
	t.Helper()
	table, err := NewSharedTable(name, maxKeys, 10*time.Second, changed)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestSharedTableBounds(t *testing.T) {
	testBounds(t, func(t *testing.T, maxKeys int) *Table { return openShared(t, rand.Text(), maxKeys, nil) })
}

func TestFrozenChildDoesNotHangTheOthers(t *testing.T) {
	if err := shm.Join(); err != nil { // its goroutine must not start in the bubble
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		var news []error
		name := rand.Text()
		frozen, other := openShared(t, name, 1<<20, nil), openShared(t, name, 1<<20, func(err error) { news = append(news, err) })
		op := &storage.Op{At: t0 * 1000}
		held := frozen.shardOf(1)
		take(frozen, 1, t0, 60_000)
		_ = frozen.lock(held, true)

		other.shared.locks[held].Patience = 250 * time.Millisecond
		for _, wait := range []time.Duration{250 * time.Millisecond, 0} {
			start := time.Now()
			if err := other.Apply(1, op, new(storage.Record), new(storage.Result)); !errors.Is(err, shm.ErrStalled) || time.Since(start) != wait {
				t.Fatalf("%v after %v, want a stall after %v", err, time.Since(start), wait)
			}
		}
		for _, h := range hashes(1, 100) {
			if other.shardOf(h) != held && !take(other, h, t0+5000, 60_000).Fits {
				t.Fatal("want a key in another shard to be admitted")
			}
		}
		frozen.unlock(held)
		if got := take(other, 1, t0, 60_000).Remaining; got != 1 || !slices.Equal(news, []error{shm.ErrStalled, nil}) {
			t.Fatalf("after the thaw: %d remaining, news %v; want 1, and news of the stall and of its end", got, news)
		}
	})
}

func TestAChildDiesHoldingAShard(t *testing.T) {
	gone := exec.Command("true")
	if err := gone.Run(); err != nil {
		t.Fatal(err)
	}
	name, keys := rand.Text(), hashes(1, 300)
	dying, other := openShared(t, name, 1000, nil), openShared(t, name, 1000, nil)
	for _, h := range keys {
		take(dying, h, t0, 60_000)
	}
	_ = dying.lock(0, true)
	dying.shared.heads[0].lock.Store(uint64(gone.Process.Pid))
	sh := &dying.shards[0].shard
	var record storage.Record
	sh.load(keys[0], &record)
	sh.add(keys[0], &record, 0) // as if halfway through moving an entry

	for _, h := range keys {
		if got := take(other, h, t0, 60_000).Remaining; got != 1 {
			t.Fatalf("%d remaining, want 1", got)
		}
	}
	if n, _ := other.size(); n != len(keys) {
		t.Errorf("%d entries for %d keys, want one each", n, len(keys))
	}
}
