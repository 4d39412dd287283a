package backend_test

import (
	"fmt"
	"strings"
	"testing"

	fiberredis "github.com/gofiber/storage/redis/v3"
	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/testserver"
	"github.com/limiter/limiter/storage/backend"
)

func TestOpenWhileRedisIsDown(t *testing.T) {
	down := testserver.FreeAddr(t)
	for url, want := range map[string]string{
		"": "<nil>", " \n": "<nil>", "memory://": "*memory.Storage", " Memory:// ": "*memory.Storage",
		"REDIS://u:p%2F@" + down + "/2?read_timeout=1s": "db 2, 1s, password p/, TLS false",
		"rediss://" + down + "?read_timeout=2s":         "db 0, 2s, password , TLS true",
		"redis://" + down + "?cluster=TRUE":             "cluster of 1",
		"redis://" + down + "?addr=" + down:             "cluster of 2",
		"redis://" + down + "?master_name=m":            "sentinel",
	} {
		store, err := backend.Open(url)
		testserver.Must(t, err)
		got := fmt.Sprintf("%T", store)
		if s, ok := store.(*fiberredis.Storage); ok {
			switch c := s.Conn().(type) {
			case *redis.ClusterClient:
				got = fmt.Sprint("cluster of ", len(c.Options().Addrs))
			case *redis.Client:
				o := c.Options()
				if got = fmt.Sprintf("db %d, %v, password %s, TLS %v", o.DB, o.ReadTimeout, o.Password, o.TLSConfig != nil); o.Addr == "FailoverClient" {
					got = "sentinel"
				}
			}
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", url, got, want)
		}
		if store != nil {
			testserver.Must(t, store.Close())
		}
	}
}

func TestErrorsHideThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://u:hunter2@localhost":                     "start with redis://",
		"u:hunter2@localhost:6379":                           "start with redis://",
		"memory://hunter2":                                   "memory://",
		"redis://u:hunter2%zz@localhost":                     "percent-encode",
		"redis://u:hunter2/x@localhost":                      "percent-encode",
		"redis://:1/hunter2@localhost":                       "percent-encode",
		"redis://:1?hunter2@localhost":                       "percent-encode",
		"redis://:1#hunter2@localhost":                       "percent-encode",
		"redis://u:hunter2@localhost:port":                   "host:port",
		"redis://u:hunter2@localhost/db":                     "database number",
		"redis://u:hunter2@localhost:1,localhost:2":          "?addr=",
		"redis://u:hunter2@localhost?cluster=maybe":          "true or false",
		"redis://u:hunter2@localhost?pool_size=many":         "pool_size",
		"redis://u:hunter2@localhost?pool_size=-1":           "bad Redis URL",
		"redis://u:hunter2@localhost?timeot=1":               "timeot",
		"redis://localhost?master_name=m&password=a&hunter2": "unexpected option",
	} {
		store, err := backend.Open(url)
		if store != nil || err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error about %q", url, err, want)
		}
	}
}
