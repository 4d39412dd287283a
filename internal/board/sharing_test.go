package board

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/stores"
	"github.com/limiter/limiter/internal/testserver"
)

// mapStore ignores TTLs, as some drivers do.
type mapStore struct {
	rows  sync.Map
	calls atomic.Int64
}

func (s *mapStore) Get(key string) ([]byte, error) {
	s.calls.Add(1)
	value, _ := s.rows.Load(key)
	found, _ := value.([]byte)
	return found, nil
}

func (s *mapStore) Set(key string, value []byte, _ time.Duration) error {
	s.calls.Add(1)
	s.rows.Store(key, value)
	return nil
}

// put writes a document as another program might.
func (s *mapStore) put(t *testing.T, name string, document []byte) {
	t.Helper()
	testserver.Must(t, stores.NewShelf(s, func() string { return "" }).Write(name, document, time.Hour))
}

func packed(json string) []byte {
	var document bytes.Buffer
	w := zlib.NewWriter(&document)
	_, _ = w.Write([]byte(json)) // into memory
	_ = w.Close()
	return base64.StdEncoding.AppendEncode(nil, document.Bytes())
}

// sharedBoard has one limiter, and has reported.
func sharedBoard(store *mapStore) *Board {
	b := New(store, slog.New(slog.DiscardHandler), false)
	b.OnDecision(refusalFor("ada", numbered(1)))
	time.Sleep(time.Second)
	return b
}

var damaged = map[string][]byte{
	"not packed":      []byte("hello"),
	"cut short":       packed(`{"blocks":[]}`)[:12],
	"another shape":   packed(`["a",1]`),
	"another version": packed(`{"blocks":"many","time":"noon"}`),
	"null":            packed(`null`),
}

// withEachDamage runs a test on the fake clock for each damaged document.
func withEachDamage(t *testing.T, test func(t *testing.T, store *mapStore, document []byte)) {
	for name, document := range damaged {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, new(mapStore), document) })
		})
	}
}

func TestADamagedRosterIsAdmittedAndMended(t *testing.T) {
	withEachDamage(t, func(t *testing.T, store *mapStore, document []byte) {
		a, b := sharedBoard(store), sharedBoard(store)
		store.put(t, "roster", document)
		if s := a.snapshot(); s.Unread == "" {
			t.Errorf("%d of 2 instances are shown as the whole fleet, want a notice", len(s.Instances))
		}
		time.Sleep(2 * fleet.Beat)
		if s := b.snapshot(); s.Unread != "" || len(s.Instances) != 2 {
			t.Errorf("after two reports: %d instances and the notice %q, want 2 and none", len(s.Instances), s.Unread)
		}
		runtime.KeepAlive(a)
	})
}

func TestADamagedReportIsAdmitted(t *testing.T) {
	withEachDamage(t, func(t *testing.T, store *mapStore, document []byte) {
		a, b := sharedBoard(store), sharedBoard(store)
		store.put(t, "report "+b.id, document)
		if s := a.snapshot(); s.Unread == "" || len(s.Instances) != 1 {
			t.Errorf("got %d instances and the notice %q, want 1 and a notice", len(s.Instances), s.Unread)
		}
	})
}

func TestADamagedListOfBlocksIsNotCalledEmpty(t *testing.T) {
	withEachDamage(t, func(t *testing.T, store *mapStore, document []byte) {
		b := sharedBoard(store)
		store.put(t, "blocks", document)
		if list := b.blocked(); list.Unread == "" {
			t.Errorf("got %+v, want a notice that the list cannot be read", list)
		}
		b.blocks.Note(fleet.Block{Until: time.Now().Add(time.Hour).UnixMilli()})
		testserver.Must(t, b.blocks.Save())
		if list := b.blocked(); len(list.Blocks) != 1 || !list.Cut || list.Unread != "" {
			t.Errorf("after a block: got %+v, want that block in a list that is cut short", list)
		}
	})
}

func TestAnOversizedRosterCostsLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(mapStore)
		b := sharedBoard(store)
		var ids []string
		for i := range 1500 {
			ids = append(ids, fmt.Sprintf(`"%d":%d`, i, time.Now().Add(time.Hour).UnixMilli()))
		}
		store.put(t, "roster", packed("{"+strings.Join(ids, ",")+"}"))
		before := store.calls.Load()
		if s := b.snapshot(); s.Unread == "" || store.calls.Load()-before > 1001 {
			t.Errorf("got %d reads and the notice %q, want at most 1,001 and a notice", store.calls.Load()-before, s.Unread)
		}
	})
}

func TestANewerReleasesReportIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(mapStore)
		a, b := sharedBoard(store), sharedBoard(store)
		store.put(t, "report "+b.id, packed(fmt.Sprintf(`{"time":%d,"novel":{"a":[1]},"limiters":[{"name":"new","refused":7,"novel":1}]}`, time.Now().UnixMilli())))
		if s := a.snapshot(); s.Unread != "" || s.Limiters[0].Refused != 7 {
			t.Errorf("got %+v and the notice %q, want a limiter with 7 refusals, and none", s.Limiters, s.Unread)
		}
	})
}

// The limiters give the KeyPrefix, and an app may take a while to make them.
func TestABoardWithoutLimitersWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(mapStore)
		b := New(store, nil, false)
		time.Sleep(time.Minute)
		if calls := store.calls.Load(); calls > 0 {
			t.Errorf("%d calls before the KeyPrefix is known, want none", calls)
		}
		runtime.KeepAlive(b)
	})
}

func TestABoardThatIsDroppedStopsReporting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(mapStore)
		sharedBoard(store)
		time.Sleep(time.Minute)
		synctest.Wait()
		runtime.GC()
		before := store.calls.Load()
		time.Sleep(time.Minute)
		if calls := store.calls.Load() - before; calls > 0 {
			t.Errorf("%d calls in the next minute, want none", calls)
		}
	})
}
