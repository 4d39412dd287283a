package table_test

import (
	"testing"

	"github.com/limiter/limiter/internal/stores/table"
	"github.com/limiter/limiter/storage/storagetest"
)

func TestTable(t *testing.T) { storagetest.Run(t, table.Counter{table.NewTable(1 << 20)}) }
