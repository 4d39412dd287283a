package ledger

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/keyhash"
	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage"
)

const lockedKey, freeKey = 1, 2

// oneLockedRow answers payments when its gate opens.
type oneLockedRow struct{ gate chan struct{} }

func (oneLockedRow) Down(keyhash.Hash) error { return nil }
func (oneLockedRow) Bulk() int               { return 10 }

func (oneLockedRow) Apply(step *Step) {
	if step.Local == lockedKey {
		step.Err = batch.ErrLocked
	}
}

func (b oneLockedRow) ApplyAll(steps []*Step) {
	<-b.gate
	for _, step := range steps {
		b.Apply(step)
	}
}

func TestOneKeysFailedPaymentStaysWithThatKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := oneLockedRow{make(chan struct{})}
		l := New(backend, table.NewTable(10), 10, nil)
		l.scheduled.Store(true) // the test pays
		take := func(key uint64) *Step {
			limits := []storage.Limit{{Max: 5, Window: time.Hour.Microseconds()}}
			return &Step{Local: key, Call: batch.Call{Op: storage.Op{At: clock.Now(), Cost: 1, Limits: limits}}}
		}
		l.Judge(take(lockedKey))
		l.Judge(take(freeKey))
		go l.PayAll()
		synctest.Wait()

		locked, free := take(lockedKey), take(freeKey)
		go l.Ask(locked)
		go l.Ask(free)
		synctest.Wait()
		close(backend.gate)
		synctest.Wait()
		if free.Err != nil || !errors.Is(locked.Err, batch.ErrLocked) || l.Owing() != 1 {
			t.Errorf("the free key got %v, the locked one %v, and %d owe; want only the locked one to fail and owe", free.Err, locked.Err, l.Owing())
		}
	})
}
