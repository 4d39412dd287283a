package redisstore

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/limiter/limiter/internal/stores/batch"
)

// A hosted Redis fails over by giving its name to another server. The old master
// may stay up, and only a new connection finds the new one.

// hangUps is enough to reach each of the four connections that rueidis picks among.
const hangUps = 32

func demoted(cause error) bool { return strings.Contains(cause.Error(), "READONLY") }

// dropIdle sends a write down every idle connection at once. go-redis closes those
// that answer READONLY or nothing, but would otherwise try only one for each probe.
func dropIdle(client *redis.Client, key string, cause error) {
	if !demoted(cause) && !errors.Is(cause, batch.ErrTimeout) {
		return
	}
	ctx, hurried := context.Background(), client.WithTimeout(250*time.Millisecond)
	for range client.PoolStats().IdleConns {
		go func() { _ = hurried.Process(ctx, &command{StringCmd: redis.NewStringCmd(ctx, "del", key)}) }()
	}
}

// hangUp has the server close the connections, since rueidis has no call for that.
// Redis ignores the key, without which rueidis would use only its first connection.
func (r *rueidis) hangUp(key string, cause error) {
	if !demoted(cause) {
		return
	}
	keyed := func(word string) reflect.Value {
		command := addWords(r.keys, addWords(r.arbitrary, r.builder, []string{word}), []string{key})
		return r.build.Call([]reflect.Value{command})[0]
	}
	for range hangUps {
		// The PING fails, which tells the client that the connection is closed.
		go r.doMulti.Call([]reflect.Value{reflect.ValueOf(context.Background()), keyed("QUIT"), keyed("PING")})
	}
}
