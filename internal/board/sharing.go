package board

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/limiter/limiter/internal/board/fleet"
	"github.com/limiter/limiter/internal/clock"
	"github.com/limiter/limiter/internal/stores"
	"github.com/limiter/limiter/internal/stores/getset"
	"github.com/limiter/limiter/internal/watch"
)

// firstReportAfter lets the app make its limiters.
const firstReportAfter = 200 * time.Millisecond

// scope says whose traffic a Board is meant to know.
type scope string

const (
	oneProcess  scope = "process"
	oneChild    scope = "child" // memory cannot be shared here
	allChildren scope = "children"
	wholeFleet  scope = "fleet"
)

// sharing is who this process is, and how it reaches the others.
type sharing struct {
	scope    scope
	id       string
	name     string
	family   string // the name of its Prefork parent
	started  time.Time
	exchange *fleet.Exchange // nil if there are no others

	unshared atomic.Value // a string: why the last report failed
}

// made counts this process's Boards. Every Prefork child makes them in the same order.
var made atomic.Int32

func (b *Board) share(store getset.Store, prefork bool) {
	number := made.Add(1)
	b.scope, b.id, b.started = oneProcess, rand.Text(), time.Now()
	b.name, b.family = processName(os.Getpid(), number), processName(os.Getppid(), number)
	var shelf fleet.Shelf
	switch {
	case store != nil && !stores.IsMemory(store):
		b.scope, shelf = wholeFleet, stores.NewShelf(store, b.keyPrefix)
	case prefork:
		var err error
		b.scope = allChildren
		if shelf, err = fleet.PreforkShelf(number); err != nil { // the page says so
			b.scope = oneChild
		}
	}
	if shelf != nil {
		b.exchange, b.blocks.Shelf = &fleet.Exchange{Shelf: shelf, ID: b.id}, shelf
		clock.WhileUsed(b, firstReportAfter, (*Board).beat)
		clock.WhileUsed(b, fleet.Beat, (*Board).saveBlocks)
	}
}

func processName(pid int, board int32) string {
	host, _ := os.Hostname() // the process ID will do without it
	if board > 1 {
		return fmt.Sprintf("%s:%d/%d", host, pid, board)
	}
	return fmt.Sprintf("%s:%d", host, pid)
}

// keyPrefix is that of the first limiter that has one, so that the dashboard fits the
// same ACL, and keeps apart what the limiters keep apart.
func (b *Board) keyPrefix() string {
	for _, e := range b.entries() {
		if e.KeyPrefix != "" {
			return e.KeyPrefix
		}
	}
	return ""
}

// homeOf names the memory that holds a store's records, or is "" if any instance can reach them.
func (b *Board) homeOf(store watch.Store) string {
	switch {
	case store.Remote:
		return ""
	case store.Backend == "prefork":
		return b.family
	}
	return b.name
}

// beat goes on for as long as b is in use. It waits for a limiter, which gives the KeyPrefix.
func (b *Board) beat() {
	start := time.Now()
	if len(b.entries()) > 0 {
		b.publish()
	}
	clock.WhileUsed(b, max(fleet.Beat-time.Since(start), fleet.Beat/10), (*Board).beat)
}

func (b *Board) publish() {
	if b.scope == wholeFleet {
		b.pingStores()
	}
	failure := errorText(b.exchange.Publish(b.report(time.Now())))
	if last, _ := b.unshared.Swap(failure).(string); failure != "" && last == "" {
		b.log().Warn("the rate limit dashboard cannot share this instance's figures", slog.String("error", failure))
	}
}

// saveBlocks has a timer of its own, so that a wait for the list's lock delays no report.
func (b *Board) saveBlocks() {
	_ = b.blocks.Save() // it is tried again, and publish logs a store that fails
	clock.WhileUsed(b, fleet.Beat, (*Board).saveBlocks)
}
