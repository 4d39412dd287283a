// Package backend opens a store from a URL, so that a deployment can swap
// memory for Redis by configuration.
package backend

import (
	"github.com/gofiber/fiber/v2"

	"github.com/limiter/limiter/internal/stores/storeurl"
)

// Open returns the Storage that a URL names:
//
//	(empty)                                          nil, for the in-process table
//	memory://                                        gofiber's memory driver
//	redis://user:password@host:6379/0                one Redis
//	redis://host:7000?addr=host2:7000                a cluster, from several nodes
//	redis://host:7000?cluster=true                   a cluster, from one
//	redis://host:26379?master_name=m&addr=h2:26379   the master that Sentinels name
//
// rediss:// is the same over TLS, and go-redis's other URL options apply. Open
// does not connect, so an app can start while Redis is down. Its errors never
// quote the URL, which may hold a password. The caller closes the Storage.
func Open(rawURL string) (fiber.Storage, error) { return storeurl.Open[fiber.Storage](rawURL) }
