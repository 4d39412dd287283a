package ledger

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/limiter/limiter/internal/stores/batch"
	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage"
)

// A late count includes every request of its batch.
func TestARequestIsNotRefusedForItsOwnLateCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		op := storage.Op{Max: 2, Cost: 1, Window: 60_000, Now: time.Now().UnixMilli()}
		proceed := make(chan struct{})
		slow := batch.New(batch.Driver{Calls: 1, Run: func(b *batch.Batch) {
			<-proceed
			b.Entries()[0].Apply(storage.State{})
		}}, time.Second, func(error) {})
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		late := make([]batch.Answer, 2)
		slow.ApplyAll(ended, []batch.Request{{Key: "key", Op: op}, {Key: "key", Op: op}}, late, time.Second)

		l := New(nil, table.NewTable(10), 10) // time stands still, so nothing is paid
		first, second := Hit{Call: Call{Op: op}, Slot: 8}, Hit{Call: Call{Op: op}, Slot: 8}
		l.record(&first, &late[0], 0)
		l.Judge(&first, false)
		late[0].Late.Then(func() { l.Judge(&second, false) }) // after the first is booked
		l.record(&second, &late[1], 0)
		close(proceed)
		synctest.Wait()

		if !first.Result.Allowed || !second.Result.Allowed || l.Left(&first) != 0 || l.keys.Load() != 0 {
			t.Errorf("%+v and %+v, with %d left and %d keys in debt", first.Result, second.Result, l.Left(&first), l.keys.Load())
		}
	})
}
