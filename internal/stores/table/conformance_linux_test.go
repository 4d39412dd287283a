package table_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/storagetest"
)

// Each Table maps the memory anew, as a Prefork child does.
func TestSharedTable(t *testing.T) {
	name := rand.Text()
	var children []storage.Counter
	for range 4 {
		child, err := table.NewSharedTable(name, 1<<20, time.Minute, func(err error) { t.Error(err) })
		testserver.Must(t, err)
		children = append(children, table.Counter{child})
	}
	storagetest.Run(t, children...)
}
