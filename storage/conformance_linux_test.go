package storage_test

import (
	"crypto/rand"
	"testing"

	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
	"github.com/limiter/limiter/storage/storagetest"
)

// Each Table maps the memory anew, as a Prefork child does.
func TestSharedTable(t *testing.T) {
	name := rand.Text()
	var children []storage.Counter
	for range 4 {
		table, err := storage.NewSharedTable(name, 1<<20, patient, func(err error) { t.Error(err) })
		testserver.Must(t, err)
		children = append(children, table)
	}
	storagetest.Run(t, children...)
}
