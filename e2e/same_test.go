package e2e

import (
	"path/filepath"
	"testing"

	"github.com/limiter/limiter/internal/testcounter"
	"github.com/limiter/limiter/internal/testops"
	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage"
)

func TestTheTableTheScriptAndSQLAgree(t *testing.T) {
	t.Parallel()
	testops.Compare(t, 4000, map[string]storage.Counter{
		"the table": testcounter.Table(),
		"Redis":     testcounter.On(testserver.Storage(t, testserver.StartRedis(t).Addr)),
		"SQLite":    store{"bare sqlite3", filepath.Join(t.TempDir(), "limits.db") + "?_sync=0"}.open(t).Counter,
	})
}
