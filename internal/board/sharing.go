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

	failure atomic.Pointer[error] // of the last report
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
		clock.WhileUsed(b, firstReportAfter, (*Board).publish)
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
	entries, _ := b.entries()
	for _, e := range entries {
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

// publish goes on for as long as b is in use.
func (b *Board) publish() {
	if entries, _ := b.entries(); len(entries) == 0 { // the KeyPrefix is not known yet
		clock.WhileUsed(b, fleet.Beat, (*Board).publish)
		return
	}
	if b.scope == wholeFleet {
		b.pingStores()
	}
	wait, err := b.exchange.Publish(b.report(time.Now()))
	if last := b.failure.Swap(&err); err != nil && (last == nil || *last == nil) {
		b.log().Warn("the rate limit dashboard cannot share this instance's figures", slog.Any("error", err))
	}
	clock.WhileUsed(b, wait, (*Board).publish)
}

// saveBlocks has a timer of its own, so that a wait for the list's lock delays no report.
func (b *Board) saveBlocks() {
	_ = b.blocks.Save() // it is tried again, and publish logs a store that fails
	clock.WhileUsed(b, fleet.Beat, (*Board).saveBlocks)
}

// view is all that this process can learn of the fleet.
type view struct {
	*fleet.View
	Now   int64  `json:"now"`
	Scope scope  `json:"sharing"`
	ID    string `json:"id"`
	Name  string `json:"name"`
	// Unread says why other processes are missing, and Unshared why they miss this one.
	Unread   string `json:"unread,omitempty"`
	Unshared string `json:"unshared,omitempty"`
}

func (b *Board) view() *view {
	v := &view{Scope: b.scope, ID: b.id, Name: b.name}
	var others []*fleet.Report
	if b.exchange != nil {
		var err error
		others, err = b.exchange.Others()
		v.Unread = errorText(err)
	}
	if failure := b.failure.Load(); failure != nil {
		v.Unshared = errorText(*failure)
	}
	now := time.Now()
	reports := append([]*fleet.Report{b.report(now)}, others...)
	v.Now, v.View = now.UnixMilli(), fleet.Merge(reports, now)
	return v
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return cut(err.Error(), longestCause)
}
